package output

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/rivo/uniseg"

	"github.com/tarn-table/tarn/cmd/tarn/internal/jsonl"
)

var schema = arrow.NewSchema([]arrow.Field{
	{Name: "city", Type: arrow.BinaryTypes.String, Nullable: true},
	{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
}, nil)

func write(target Target, lines string) error {
	if err := target.Resolve(); err != nil {
		return err
	}
	return target.Write(schema, func(emit func(arrow.RecordBatch) error) error {
		for batch, err := range jsonl.Read(strings.NewReader(lines), schema.Fields(), nil) {
			if err == nil {
				err = emit(batch.Rows)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func TestTerminalOutputIsAlignedAndEscaped(t *testing.T) {
	const lines = `{"city":"東京","n":1}` + "\n" + `{"city":"\u009bx","n":null}` + "\n"
	for format, want := range map[string]string{
		"":    "city        n\n東京        1\n\\u009bx  null\n",
		JSONL: lines,
		Arrow: "the arrow format is binary; name a file with -o, or use a pipe",
	} {
		var out strings.Builder
		if err := write(Target{Format: format, Stdout: &out, IsTerminal: true}, lines); err != nil {
			out.WriteString(err.Error())
		}
		if out.String() != want {
			t.Errorf("format %q:\n%s", format, out.String())
		}
	}
}

func TestWidthsAgreeWithTheLibraryUpToTheWidestColumn(t *testing.T) {
	parts := []string{"", "a", "plain words", "é", "e\u0301", "東京", "1\ufe0f\u20e3", "🇳🇴", "👩\u200d🚀", strings.Repeat("x", maxWidth-2)}
	for _, a := range parts {
		for _, b := range parts {
			for _, c := range parts {
				if got, want := width([]byte(a+b+c)), uniseg.StringWidth(a+b+c); min(got, maxWidth) != min(want, maxWidth) {
					t.Errorf("%q is %d wide, want %d", a+b+c, got, want)
				}
			}
		}
	}
}

func TestParquetRowGroupsFollowTheBudget(t *testing.T) {
	lines := strings.Repeat(`{"city":"`+strings.Repeat("x", 1000)+`","n":1}`+"\n", 3000)
	for memory, several := range map[int64]bool{1 << 30: false, 4 << 20: true} {
		var out bytes.Buffer
		if err := write(Target{Format: Parquet, Stdout: &out, Memory: &memory}, lines); err != nil {
			t.Fatal(err)
		}
		r, err := file.NewParquetReader(bytes.NewReader(out.Bytes()))
		if err != nil {
			t.Fatal(err)
		}
		if r.NumRows() != 3000 || r.NumRowGroups() > 1 != several {
			t.Errorf("a budget of %d gave %d rows in %d groups", memory, r.NumRows(), r.NumRowGroups())
		}
	}
}

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path, link := filepath.Join(dir, "rows"), filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(path, []byte("old"), 0o600), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	const good = `{"city":"a","n":1}` + "\n"
	for _, c := range []struct{ lines, want string }{{strings.Repeat(good, 200_000) + "bad", "old"}, {good, good}} {
		err := write(Target{Path: link}, c.lines)
		got, _ := os.ReadFile(path)
		files, _ := os.ReadDir(dir)
		info, _ := os.Stat(path)
		if (err == nil) != (c.want == good) || string(got) != c.want || len(files) != 2 || info.Mode().Perm() != 0o600 {
			t.Errorf("error %v, content %.50q, files %v, mode %v", err, got, files, info.Mode())
		}
	}
}
