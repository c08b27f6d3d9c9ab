package iceberg_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarn-table/tarn/contrib/iceberg"
	"github.com/tarn-table/tarn/table"
)

// engines names the readers that judge the tests.
var engines = strings.Split(cmp.Or(os.Getenv("TARN_ICEBERG_ENGINES"), "pyiceberg,duckdb"), ",")

// readers is one process of readers/compare.py, for all tests.
var readers struct {
	sync.Mutex
	process  *exec.Cmd
	requests io.WriteCloser
	replies  *json.Decoder
}

func TestMain(m *testing.M) {
	status := m.Run()
	if readers.process != nil {
		if err := errors.Join(readers.requests.Close(), readers.process.Wait()); err != nil {
			fmt.Println("the readers failed:", err)
			status = 1
		}
	}
	os.Exit(status)
}

type request struct {
	Engine   string `json:"engine"`
	Metadata string `json:"metadata"`
	Expected string `json:"expected"`
	Snapshot int64  `json:"snapshot"`
	Probe    bool   `json:"probe"`
	Plan     string `json:"plan"`
}

type reply struct {
	Error string
	Files int
}

func ask(t *testing.T, r request) (answer reply) {
	t.Helper()
	readers.Lock()
	defer readers.Unlock()
	if readers.process == nil {
		python := os.Getenv("TARN_ICEBERG_PYTHON")
		if python == "" {
			t.Fatal("TARN_ICEBERG_PYTHON is not set: run the tests with ./.ci-test")
		}
		process := exec.Command(python, "-B", "readers/compare.py")
		process.Stderr = os.Stderr
		readers.requests = must(process.StdinPipe())(t)
		readers.replies = json.NewDecoder(bufio.NewReader(must(process.StdoutPipe())(t)))
		check(t, process.Start())
		readers.process = process
	}
	check(t, json.NewEncoder(readers.requests).Encode(r))
	check(t, readers.replies.Decode(&answer))
	return answer
}

// rowsAt stores what Tarn reads at a commit, and returns the file.
func (f *fixture) rowsAt(commit int64, columns ...string) string {
	t := f.t
	t.Helper()
	snap := must(f.table.Snapshot(f.ctx, &table.SnapshotOptions{Commit: table.Set(commit)}))(t)
	rows := must(snap.Scan(f.ctx, &table.ScanOptions{Columns: columns}))(t)
	out := must(os.Create(filepath.Join(t.TempDir(), "rows.arrow")))(t)
	w := ipc.NewWriter(out, ipc.WithSchema(rows.Schema()))
	for batch, err := range rows.All() {
		check(t, err)
		check(t, w.Write(batch))
	}
	check(t, errors.Join(w.Close(), out.Close()))
	return out.Name()
}

// compare has every engine answer a request.
func (f *fixture) compare(r request) {
	f.t.Helper()
	schema := string(must(json.Marshal(f.metadata(iceberg.Publication{Metadata: r.Metadata}).CurrentSchema()))(f.t))
	for _, r.Engine = range engines {
		if slices.Contains(f.unfit, r.Engine) || slices.ContainsFunc(lacking[r.Engine], func(kind string) bool { return strings.Contains(schema, kind) }) {
			continue
		}
		if answer := ask(f.t, r); answer.Error != "" {
			f.t.Errorf("%s, on %s: %s", r.Engine, r.Metadata, answer.Error)
		}
	}
}

// verify has every engine read a publication, and compares that with Tarn's rows.
func (f *fixture) verify(p iceberg.Publication) {
	f.t.Helper()
	f.compare(request{Metadata: p.Metadata, Expected: f.rowsAt(p.Commit)})
}

// probe is verify, and also filters by each column's extremes.
func (f *fixture) probe(p iceberg.Publication) {
	f.t.Helper()
	f.compare(request{Metadata: p.Metadata, Expected: f.rowsAt(p.Commit), Probe: true})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func closeAfter(t *testing.T, c interface{ Close(context.Context) error }) {
	t.Cleanup(func() { check(t, c.Close(context.Background())) })
}
