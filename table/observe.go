package table

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

const instrumentation = "github.com/tarn-table/tarn"

// observer reports a table's work to the caller's logger, tracer and meters.
type observer struct {
	log      *slog.Logger
	tracer   trace.Tracer
	table    attribute.KeyValue
	duration metric.Float64Histogram

	commits, retries, rows, late, written, read metric.Int64Counter
}

func newObserver(location string, opts Options) (*observer, error) {
	if opts.TracerProvider == nil {
		opts.TracerProvider = otel.GetTracerProvider()
	}
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	o := &observer{log: opts.Logger.With("table", location), tracer: opts.TracerProvider.Tracer(instrumentation), table: attribute.String("tarn.table", location)}
	meter := opts.MeterProvider.Meter(instrumentation)
	var failures error
	counter := func(name, unit, about string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(about))
		failures = errors.Join(failures, err)
		return c
	}
	o.commits = counter("tarn.commits", "{commit}", "Commits made.")
	o.retries = counter("tarn.commit.retries", "{retry}", "Commit attempts that lost a race.")
	o.rows = counter("tarn.rows.written", "{row}", "Puts and deletes committed.")
	o.late = counter("tarn.rows.late", "{row}", "Rows committed behind the watermark.")
	o.written = counter("tarn.bytes.written", "By", "Size of the files committed.")
	o.read = counter("tarn.bytes.scanned", "By", "Bytes of data files that scans read.")
	var err error
	o.duration, err = meter.Float64Histogram("tarn.operation.duration", metric.WithUnit("s"), metric.WithDescription("Time taken by each operation."))
	return o, errors.Join(failures, err)
}

func (o *observer) about(operation string) metric.MeasurementOption {
	return metric.WithAttributes(o.table, attribute.String("tarn.operation", operation))
}

func (o *observer) start(ctx context.Context, operation string) (_ context.Context, finish func(error)) {
	started := time.Now()
	ctx, span := o.tracer.Start(ctx, "tarn."+operation, trace.WithAttributes(o.table))
	return ctx, func(err error) {
		if err != nil {
			// The message is left to the caller, since it may quote a row's value.
			span.SetStatus(codes.Error, "failed")
		}
		span.End()
		o.duration.Record(ctx, time.Since(started).Seconds(), o.about(operation))
	}
}

func (o *observer) committed(ctx context.Context, c Commit) {
	about := o.about(c.Operation)
	o.commits.Add(ctx, 1, about)
	o.rows.Add(ctx, c.Puts+c.Deletes, about)
	o.late.Add(ctx, c.Late, about)
	o.written.Add(ctx, c.Bytes, about)
	trace.SpanFromContext(ctx).SetAttributes(attribute.Int64("tarn.commit", c.Number))
	o.log.InfoContext(ctx, "committed", "commit", c.Number, "operation", c.Operation,
		"puts", c.Puts, "deletes", c.Deletes, "late", c.Late, "bytes", c.Bytes, "duration", c.Duration)
}

func (o *observer) lost(ctx context.Context, operation string, number int64) {
	o.retries.Add(ctx, 1, o.about(operation))
	o.log.DebugContext(ctx, "lost a race", "commit", number, "operation", operation)
}
