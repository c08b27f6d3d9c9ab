package table_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	nometric "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	notrace "go.opentelemetry.io/otel/trace/noop"

	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// telemetryTally sums what a table reports, by name.
type telemetryTally struct {
	mu   sync.Mutex
	sums map[string]int64
}

func (t *telemetryTally) add(name string, n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sums[name] += n
}

type (
	tallyingMeters struct {
		nometric.MeterProvider
		meter tallyingMeter
	}
	tallyingMeter struct {
		nometric.Meter
		*telemetryTally
	}
	tallyingCounter struct {
		nometric.Int64Counter
		*telemetryTally
		name string
	}
	tallyingTracers struct {
		notrace.TracerProvider
		tracer tallyingTracer
	}
	tallyingTracer struct {
		notrace.Tracer
		*telemetryTally
	}
	tallyingSpan struct {
		notrace.Span
		*telemetryTally
		name string
	}
)

func (p tallyingMeters) Meter(string, ...metric.MeterOption) metric.Meter { return p.meter }

func (m tallyingMeter) Int64Counter(name string, _ ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	return tallyingCounter{telemetryTally: m.telemetryTally, name: name}, nil
}

func (c tallyingCounter) Add(_ context.Context, n int64, _ ...metric.AddOption) { c.add(c.name, n) }

func (p tallyingTracers) Tracer(string, ...trace.TracerOption) trace.Tracer { return p.tracer }

func (t tallyingTracer) Start(ctx context.Context, name string, _ ...trace.SpanStartOption) (context.Context, trace.Span) {
	t.add("open spans", 1)
	return ctx, tallyingSpan{telemetryTally: t.telemetryTally, name: name}
}

func (s tallyingSpan) SetStatus(code codes.Code, _ string) { s.add(s.name+" "+code.String(), 1) }

func (s tallyingSpan) End(...trace.SpanEndOption) {
	s.add("open spans", -1)
	s.add(s.name, 1)
}

func TestLogsSpansAndMetrics(t *testing.T) {
	t.Parallel()
	check := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	type row struct{ ID string }
	var log bytes.Buffer
	ctx, store, tally := t.Context(), storagetest.NewMemory(), &telemetryTally{sums: map[string]int64{}}
	schema, err := table.SchemaOf[row]()
	check(nil, err)
	observed, err := table.Create(ctx, "observed", table.Spec{Schema: schema, Key: []string{"id"}}, table.OnStore(table.Options{
		Maintenance:    table.Manual,
		Logger:         slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		MeterProvider:  tallyingMeters{meter: tallyingMeter{telemetryTally: tally}},
		TracerProvider: tallyingTracers{tracer: tallyingTracer{telemetryTally: tally}},
	}, store, nil))
	check(nil, err)
	rival, err := table.Open(ctx, "rival", table.OnStore(table.Options{Maintenance: table.Manual}, store, nil))
	check(nil, err)

	// The rival takes the number that the observed writer is about to try.
	commit, err := observed.Transact(ctx, func(tx *table.Tx) error {
		check(rival.Upsert(ctx, table.Structs([]row{{"rival"}}), nil))
		return tx.Upsert(ctx, table.Structs([]row{{"secret"}, {"other"}}), nil)
	})
	check(nil, err)
	if _, err := observed.Upsert(ctx, nil, nil); err == nil {
		t.Fatal("nil input was taken")
	}
	snapshot, err := observed.Snapshot(ctx, nil)
	check(nil, err)
	rows, err := snapshot.Scan(ctx, nil)
	check(nil, err)
	for batch, err := range rows.All() {
		check(batch, err)
	}
	check(nil, rival.Close(ctx))
	check(nil, observed.Close(ctx))

	for name, want := range map[string]int64{
		"tarn.commits": 1, "tarn.commit.retries": int64(strings.Count(log.String(), "lost a race")), "tarn.rows.written": 2,
		"tarn.bytes.written": commit.Bytes, "tarn.bytes.scanned": rows.Stats().BytesRead,
		"tarn.upsert": 2, "tarn.upsert Error": 1, "tarn.commit": 1, "tarn.commit Error": 0, "tarn.scan": 1, "open spans": 0,
	} {
		if got := tally.sums[name]; got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
	if text := log.String(); !strings.Contains(text, "msg=committed table=observed commit=2 operation=upsert puts=2") || strings.Contains(text, "secret") {
		t.Errorf("the log is:\n%s", text)
	}
}
