package input

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/tarn-table/tarn/cmd/tarn/internal/jsonl"
	"github.com/tarn-table/tarn/cmd/tarn/internal/output"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// samples returns n rows as JSON Lines, their schema, and each encoding of them.
func samples(t *testing.T, n int) (string, *arrow.Schema, map[string][]byte) {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, `{"id":%d,"at":"2024-01-02T03:04:05","tags":["a",null,"t%d"],"s":{"x":1.5}}`+"\n", i, i)
	}
	schema := arrow.NewSchema(must(jsonl.Infer(strings.NewReader(lines.String()), nil, false)), nil)
	encoded := map[string][]byte{}
	for _, name := range []string{"x.jsonl", "x.parquet", "x.arrow", "x.arrows"} {
		target := output.Target{Path: filepath.Join(t.TempDir(), name)}
		err := errors.Join(target.Resolve(), target.Write(schema, func(emit func(arrow.RecordBatch) error) error {
			for batch, err := range jsonl.Read(strings.NewReader(lines.String()), schema.Fields(), nil) {
				if err = errors.Join(err, emit(batch.Rows)); err != nil {
					return err
				}
			}
			return nil
		}))
		if err != nil {
			t.Fatal(err)
		}
		encoded[name] = must(os.ReadFile(target.Path))
	}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	must(io.WriteString(zipper, lines.String()))
	zipper.Close()
	encoded["gzip"], encoded["zstd"] = zipped.Bytes(), must(zstd.NewWriter(nil)).EncodeAll(encoded["x.parquet"], nil)
	return lines.String(), schema, encoded
}

func readAll(r *Reader) (string, error) {
	defer r.Close()
	var out strings.Builder
	for r.Next() {
		if err := jsonl.NewWriter(&out).Write(r.RecordBatch()); err != nil {
			return "", err
		}
	}
	return out.String(), r.Err()
}

func save(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "data")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFormatsAreToldByContent(t *testing.T) {
	want, schema, encoded := samples(t, 3000)
	for format, content := range encoded {
		path := save(t, content)
		for _, evolve := range []bool{false, true} {
			files := &Files{Stdin: bytes.NewReader(content), SpillDir: t.TempDir()}
			got, err := readAll(files.Read(t.Context(), []string{path, Stdin}, Options{Table: schema, Evolve: evolve}))
			if err != nil || got != want+want {
				t.Errorf("%s: %v: read %.200s", format, err, got)
			}
			if left := must(os.ReadDir(files.SpillDir)); len(left) > 0 {
				t.Errorf("%s: left %v", format, left)
			}
		}
		given := []arrow.Field{{Name: "extra", Type: arrow.BinaryTypes.Binary}, {Name: "id", Type: arrow.PrimitiveTypes.Int32}}
		columns := must(new(Files).Columns(t.Context(), path, given))
		if len(columns) != 5 || columns[0].Type.ID() != arrow.INT32 || columns[1].Type.String() != "timestamp[us]" || columns[4].Name != "extra" {
			t.Errorf("%s: columns %v", format, columns)
		}
	}
}

func TestACutOffFileIsAnErrorThatNamesIt(t *testing.T) {
	_, schema, encoded := samples(t, 1)
	for format, content := range encoded {
		path := save(t, content)
		for size := len(content) - 2; size > 0; size -= 3 {
			if err := os.Truncate(path, int64(size)); err != nil {
				t.Fatal(err)
			}
			if _, err := readAll(new(Files).Read(t.Context(), []string{path}, Options{Table: schema})); err == nil || !strings.HasPrefix(err.Error(), path) {
				t.Fatalf("%s cut to %d of %d bytes: %v", format, size, len(content), err)
			}
		}
	}
	stream := encoded["x.arrows"]
	files := &Files{Stdin: bytes.NewReader(stream[:len(stream)-8])}
	if _, err := readAll(files.Read(t.Context(), []string{Stdin}, Options{})); !errors.Is(err, errCutOff) {
		t.Errorf("a stream with no end marker: %v", err)
	}
}

func TestColumnsOfTheNullType(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "a", Type: arrow.Null}, {Name: "b", Type: arrow.ListOf(arrow.Null)}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"a":null,"b":[null]}]`))
	var stream bytes.Buffer
	writer := ipc.NewWriter(&stream, ipc.WithSchema(schema))
	if err := errors.Join(err, writer.Write(batch), writer.Close()); err != nil {
		t.Fatal(err)
	}
	if got, err := readAll((&Files{Stdin: &stream}).Read(t.Context(), []string{Stdin}, Options{})); got != `{"a":null,"b":[null]}`+"\n" {
		t.Errorf("read %s, %v", got, err)
	}
}

func TestRowsAreLocated(t *testing.T) {
	_, schema, encoded := samples(t, 2)
	streams := save(t, bytes.Repeat(encoded["x.arrows"], 2))
	files := &Files{Stdin: strings.NewReader("\n{\"id\":1}\n{\"id\":2}\nbad\n{\"id\":3}")}
	r := files.Read(t.Context(), []string{streams, Stdin}, Options{Table: schema, Reject: func(Place, *jsonl.Error) error { return nil }})
	must(readAll(r))
	for row, want := range map[int64]string{
		0: streams + " or standard input", 1: streams + ": row 1", 4: streams + ": row 4",
		5: "standard input: line 2", 6: "standard input: line 3", 7: "standard input: line 5",
	} {
		if got := r.Locate(row).String(); got != want {
			t.Errorf("row %d is at %s, want %s", row, got, want)
		}
	}
}

func TestASilentPipeCanBeInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	stdin, writer := io.Pipe()
	defer writer.Close()
	r := (&Files{Stdin: stdin}).Read(ctx, []string{Stdin}, Options{Table: arrow.NewSchema(nil, nil)})
	must(io.WriteString(writer, "{}\n{}\n{}\n"))
	cancel()
	if _, err := readAll(r); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
