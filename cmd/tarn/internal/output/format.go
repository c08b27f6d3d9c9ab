// Package output writes rows in the formats that the command offers.
package output

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/tarn-table/tarn/cmd/tarn/internal/jsonl"
	"github.com/tarn-table/tarn/cmd/tarn/internal/terminal"
)

// The formats.
const (
	Table   = "table"
	JSONL   = "jsonl"
	Parquet = "parquet"
	Arrow   = "arrow"
)

const (
	rowGroupRows  = 1 << 20
	rowGroupBytes = 128 << 20
)

var byExtension = map[string]string{".parquet": Parquet, ".arrow": Arrow, ".arrows": Arrow, ".feather": Arrow, ".txt": Table}

// A Target says where rows go, and in which format.
type Target struct {
	// Format may be empty, to follow the file's extension. Without a file it is
	// then Table on a terminal, and JSONL elsewhere.
	Format string
	// Path is empty or "-" for Stdout.
	Path       string
	Stdout     io.Writer
	IsTerminal bool
	// Memory, if set, points to the budget that a Parquet row group must fit well within.
	Memory *int64
}

// Resolve checks the target and fills in its defaults.
func (t *Target) Resolve() error {
	if t.Path == "-" {
		t.Path = ""
	}
	t.IsTerminal = t.IsTerminal && t.Path == ""
	if t.Format == "" {
		t.Format = byExtension[strings.ToLower(filepath.Ext(t.Path))]
	}
	switch t.Format {
	case "":
		if t.Format = JSONL; t.IsTerminal {
			t.Format = Table
		}
		if strings.EqualFold(filepath.Ext(t.Path), ".csv") {
			return errors.New("there is no CSV output; choose --format table, jsonl, parquet or arrow")
		}
	case Table, JSONL:
	case Parquet, Arrow:
		if t.IsTerminal {
			return fmt.Errorf("the %s format is binary; name a file with -o, or use a pipe", t.Format)
		}
	default:
		return fmt.Errorf("unknown format %q; choose table, jsonl, parquet or arrow", t.Format)
	}
	return nil
}

// Write calls produce, which passes batches of the schema to emit. A file is
// published only if all goes well, and no format's end marker is written otherwise.
func (t *Target) Write(schema *arrow.Schema, produce func(emit func(arrow.RecordBatch) error) error) error {
	if t.Path == "" {
		return t.encode(t.Stdout, schema, produce)
	}
	file, err := Create(t.Path)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := t.encode(file, schema, produce); err != nil {
		return err
	}
	return file.Publish()
}

type encoder interface {
	Write(arrow.RecordBatch) error
	Close() error
}

func (t *Target) encode(sink io.Writer, schema *arrow.Schema, produce func(emit func(arrow.RecordBatch) error) error) (err error) {
	buffer := bufio.NewWriterSize(sink, 256<<10)
	var e encoder
	switch {
	case t.Format == Table:
		e = newGrid(buffer, schema)
	case t.Format == JSONL && t.IsTerminal:
		e = lineEncoder{jsonl.NewWriter(terminal.Lines{Writer: sink})}
	case t.Format == JSONL:
		e = lineEncoder{jsonl.NewWriter(sink)}
	case t.Format == Parquet:
		e, err = newParquetEncoder(buffer, schema, t.groupBytes())
	case t.Path == "" || filepath.Ext(t.Path) == ".arrows":
		e = ipc.NewWriter(buffer, ipc.WithSchema(schema))
	default:
		e, err = ipc.NewFileWriter(buffer, ipc.WithSchema(schema))
	}
	if err == nil {
		err = produce(e.Write)
	}
	if err == nil {
		err = e.Close()
	}
	if err != nil {
		return err
	}
	return buffer.Flush()
}

func (t *Target) groupBytes() uint64 {
	if t.Memory == nil {
		return rowGroupBytes
	}
	return uint64(min(max(*t.Memory/8, 1), rowGroupBytes))
}

type lineEncoder struct{ *jsonl.Writer }

func (lineEncoder) Close() error { return nil }

// parquetEncoder gathers batches into row groups of a bounded size.
type parquetEncoder struct {
	*pqarrow.FileWriter
	pending, most uint64
}

func newParquetEncoder(sink io.Writer, schema *arrow.Schema, groupBytes uint64) (encoder, error) {
	options := []parquet.WriterProperty{parquet.WithCompression(compress.Codecs.Snappy), parquet.WithMaxRowGroupLength(rowGroupRows)}
	writer, err := pqarrow.NewFileWriter(schema, sink, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps())
	return &parquetEncoder{FileWriter: writer, most: groupBytes}, err
}

func (p *parquetEncoder) Write(batch arrow.RecordBatch) error {
	if p.pending >= p.most {
		if err := p.NewBufferedRowGroupChecked(); err != nil {
			return err
		}
		p.pending = 0
	}
	for _, column := range batch.Columns() {
		p.pending += column.Data().SizeInBytes()
	}
	return p.WriteBuffered(batch)
}
