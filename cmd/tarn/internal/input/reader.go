package input

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/cmd/tarn/internal/jsonl"
)

// The columns that steer a write or come with changes, and that no table has.
const (
	opColumn     = "_op"
	beforeColumn = "_before"
	absentPrefix = "_absent."
)

// batchesAhead is how far reading may run ahead of the writer.
const batchesAhead = 2

func withSteering(columns []arrow.Field) []arrow.Field {
	return append(slices.Clip(columns),
		arrow.Field{Name: opColumn, Type: arrow.BinaryTypes.String, Nullable: true}, arrow.Field{Name: beforeColumn, Type: arrow.Null})
}

// Columns returns the columns that a table for a file's rows needs. Those that
// are given take the place of the file's own, or follow them.
func (f *Files) Columns(ctx context.Context, name string, given []arrow.Field) ([]arrow.Field, error) {
	columns, err := f.columns(ctx, name, given)
	if err != nil {
		return nil, named(name, err)
	}
	for _, field := range given {
		if at := slices.IndexFunc(columns, func(c arrow.Field) bool { return c.Name == field.Name }); at >= 0 {
			columns[at] = field
		} else {
			columns = append(columns, field)
		}
	}
	return slices.DeleteFunc(columns, func(c arrow.Field) bool {
		return c.Name == opColumn || c.Name == beforeColumn || strings.HasPrefix(c.Name, absentPrefix)
	}), nil
}

func (f *Files) columns(ctx context.Context, name string, given []arrow.Field) ([]arrow.Field, error) {
	in, err := f.open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer in.close()
	if in.format == jsonLines {
		return jsonl.Infer(in.stream, withSteering(given), false)
	}
	opened, err := in.columnar(ctx)
	if err != nil {
		return nil, err
	}
	return opened.schema.Fields(), nil
}

// Options say how JSON Lines become rows; the other formats have their own types.
type Options struct {
	// Table gives the types of the fields.
	Table *arrow.Schema
	// Evolve infers the types of the fields that the table lacks.
	Evolve bool
	// Reject, if set, is called from another goroutine for each bad line, which is
	// skipped if it returns nil.
	Reject func(Place, *jsonl.Error) error
}

// A Place is where a row came from. It has a line or a row, counted from 1.
type Place struct {
	File string `json:"file"`
	Line int64  `json:"line,omitempty"`
	Row  int64  `json:"row,omitempty"`
}

func (p Place) String() string {
	switch {
	case p.Line > 0:
		return fmt.Sprintf("%s: line %d", p.File, p.Line)
	case p.Row > 0:
		return fmt.Sprintf("%s: row %d", p.File, p.Row)
	}
	return p.File
}

// A Reader is an array.RecordReader over some files, one after another. A
// goroutine decodes them a few batches ahead, until the caller calls Close.
// Each batch has its own schema, and needs no Release.
type Reader struct {
	batches chan arrow.RecordBatch
	stop    context.CancelFunc
	names   []string
	current arrow.RecordBatch
	ended   bool
	// err belongs to the goroutine until it closes batches.
	err error

	mu sync.Mutex
	// runs has an entry wherever a row does not directly follow the one before.
	runs []run
	rows int64
}

type run struct {
	firstRow int64
	place    Place
}

// Read starts to read the named files.
func (f *Files) Read(ctx context.Context, names []string, options Options) *Reader {
	ctx, stop := context.WithCancel(ctx)
	r := &Reader{batches: make(chan arrow.RecordBatch, batchesAhead), stop: stop, names: names}
	go func() {
		defer close(r.batches)
		for _, name := range names {
			if err := r.readFile(ctx, f, name, options); err != nil {
				r.err = named(name, err)
				return
			}
		}
	}()
	return r
}

func (r *Reader) readFile(ctx context.Context, files *Files, name string, options Options) error {
	in, err := files.open(ctx, name)
	if err != nil {
		return err
	}
	defer in.close()
	if in.format == jsonLines {
		return r.readLines(ctx, in, displayName(name), options)
	}
	opened, err := in.columnar(ctx)
	r.note(Place{File: displayName(name), Row: 1}, 0)
	for err == nil {
		var batch arrow.RecordBatch
		if batch, err = opened.next(); batch == nil {
			break
		}
		r.mu.Lock()
		r.rows += batch.NumRows()
		r.mu.Unlock()
		err = r.send(ctx, withoutBefore(batch))
	}
	return err
}

func (r *Reader) readLines(ctx context.Context, in *file, name string, options Options) (err error) {
	columns := withSteering(options.Table.Fields())
	if options.Evolve {
		if err := in.spool(); err != nil {
			return err
		}
		in.rewind(ctx)
		if columns, err = jsonl.Infer(in.stream, columns, options.Reject != nil); err != nil {
			return err
		}
		in.rewind(ctx)
	}
	var reject func(*jsonl.Error) error
	if options.Reject != nil {
		reject = func(bad *jsonl.Error) error { return options.Reject(Place{File: name, Line: bad.Line}, bad) }
	}
	for batch, err := range jsonl.Read(in.stream, columns, reject) {
		if err != nil {
			return err
		}
		for start, i := 0, 1; i <= len(batch.Lines); i++ {
			if i == len(batch.Lines) || batch.Lines[i] != batch.Lines[i-1]+1 {
				r.note(Place{File: name, Line: batch.Lines[start]}, i-start)
				start = i
			}
		}
		if err := r.send(ctx, batch.Rows); err != nil {
			return err
		}
	}
	return nil
}

// note records that the next rows start at place.
func (r *Reader) note(place Place, rows int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.runs, r.rows = append(r.runs, run{r.rows + 1, place}), r.rows+int64(rows)
}

func (r *Reader) send(ctx context.Context, batch arrow.RecordBatch) error {
	select {
	case r.batches <- batch:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func withoutBefore(batch arrow.RecordBatch) arrow.RecordBatch {
	found := batch.Schema().FieldIndices(beforeColumn)
	if len(found) == 0 {
		return batch
	}
	fields := slices.Delete(batch.Schema().Fields(), found[0], found[0]+1)
	columns := slices.Delete(slices.Clone(batch.Columns()), found[0], found[0]+1)
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, batch.NumRows())
}

// Locate returns the place of a row, counted from 1 over all that was read. For
// row 0 it names the files.
func (r *Reader) Locate(row int64) Place {
	r.mu.Lock()
	defer r.mu.Unlock()
	after := sort.Search(len(r.runs), func(i int) bool { return r.runs[i].firstRow > row })
	if after == 0 {
		var names []string
		for _, name := range r.names {
			names = append(names, displayName(name))
		}
		return Place{File: strings.Join(names, " or ")}
	}
	found := r.runs[after-1]
	if found.place.Line > 0 {
		found.place.Line += row - found.firstRow
	} else {
		found.place.Row += row - found.firstRow
	}
	return found.place
}

// Rows returns how many rows have been read so far.
func (r *Reader) Rows() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rows
}

// Next moves to the next batch.
func (r *Reader) Next() bool {
	r.current = <-r.batches
	r.ended = r.current == nil
	return !r.ended
}

// Err returns what ended the input early. It names the file.
func (r *Reader) Err() error {
	if !r.ended {
		return nil
	}
	return r.err
}

// Schema returns that of the current batch.
func (r *Reader) Schema() *arrow.Schema {
	if r.current == nil {
		return arrow.NewSchema(nil, nil)
	}
	return r.current.Schema()
}

// RecordBatch returns the current batch.
func (r *Reader) RecordBatch() arrow.RecordBatch { return r.current }

// Record is the older name of RecordBatch.
func (r *Reader) Record() arrow.RecordBatch { return r.current }

// Retain does nothing.
func (r *Reader) Retain() {}

// Release does nothing.
func (r *Reader) Release() {}

// Close stops the reading, and returns when the files are closed.
func (r *Reader) Close() {
	for r.stop(); r.Next(); {
	}
}
