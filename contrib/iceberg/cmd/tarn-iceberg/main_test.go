package main

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tarn-table/tarn/table"
)

const asCommand = "TARN_ICEBERG_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

func command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), asCommand+"=1")
	return cmd
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTable returns a table's folder, and a function that commits to it.
func newTable(t *testing.T) (dir string, write func()) {
	type row struct{ ID int64 }
	schema, err := table.SchemaOf[row]()
	check(t, err)
	dir = t.TempDir()
	created, err := table.Create(t.Context(), dir, table.Spec{Schema: schema, Key: []string{"id"}}, &table.Options{Maintenance: table.Manual})
	check(t, err)
	t.Cleanup(func() { _ = created.Close(t.Context()) })
	write = func() {
		_, err := created.Upsert(t.Context(), table.Structs([]row{{1}, {2}}), nil)
		check(t, err)
	}
	write()
	return dir, write
}

func TestRacingProcessesPrintOneMetadataFile(t *testing.T) {
	dir, write := newTable(t)
	// The second write leaves a log. If the view gets one racer's fold and the table
	// another's, a latecomer publishes the table's.
	for _, version := range []string{"v1", "v[23]"} {
		var outputs [4]bytes.Buffer
		var running []*exec.Cmd
		for i := range outputs {
			cmd := command(t, "publish", filepath.Base(dir))
			cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(dir), &outputs[i], &outputs[i]
			check(t, cmd.Start())
			running = append(running, cmd)
		}
		for i, cmd := range running {
			err, want := cmd.Wait(), dir+"/iceberg/metadata/"+version+".metadata.json\n"
			if matched, _ := filepath.Match(want, outputs[i].String()); err != nil || !matched {
				t.Errorf("got %q, %v; want %q", &outputs[i], err, want)
			}
		}
		write()
	}
}

func TestEveryFollowsUntilASignal(t *testing.T) {
	dir, write := newTable(t)
	cmd := command(t, "publish", dir, "--every", "5ms")
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	lines := bufio.NewScanner(out)
	for _, want := range []string{"/v1.metadata.json", "/v2.metadata.json"} {
		if !lines.Scan() || !strings.HasSuffix(lines.Text(), want) {
			t.Fatalf("got %q, want %s", lines.Text(), want)
		}
		write()
	}
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	check(t, cmd.Wait())
}

func TestASQLCatalogIsChosenByFlags(t *testing.T) {
	dir, _ := newTable(t)
	t.Setenv("CATALOG_URI", filepath.Join(t.TempDir(), "catalog.db"))
	flags := []string{dir, "--catalog", "sql", "--name", "lake.t", "--property", "sql.dialect=sqlite", "--property", "uri=env:CATALOG_URI"}
	var out bytes.Buffer
	if status := run(t.Context(), append([]string{"publish", "--format-version", "3"}, flags...), &out, &out); status != 0 {
		t.Fatal(&out)
	}
	metadata := strings.TrimSuffix(out.String(), "\n")
	if data, err := os.ReadFile(metadata); err != nil || !bytes.Contains(data, []byte(`"format-version":3`)) {
		t.Errorf("%s holds %s, %v", metadata, data, err)
	}
	status := run(t.Context(), append([]string{"unpublish"}, flags...), &out, &out)
	if _, err := os.Stat(metadata); status != 0 || err == nil {
		t.Errorf("the metadata file outlived unpublish: %s", &out)
	}
}

func TestMistakesGoToStandardError(t *testing.T) {
	dir, _ := newTable(t)
	for args, want := range map[string]string{
		"publish":                        "accepts 1 arg",
		"publish DIR/none":               "no table",
		"publish DIR --format-version 4": "2 or 3",
		"publish DIR --every 0s":         "above zero",
		"publish DIR --name a.b":         "need --catalog",
		"publish DIR --catalog other":    "unknown catalog",
		"publish DIR --catalog sql":      "NAMESPACE.NAME",
		"publish DIR --catalog sql --name a.b --property hunter2":                    "KEY=VALUE",
		"publish DIR --catalog rest --name a.b --property uri=http://me:hunter2@%zz": "open the rest catalog",
	} {
		var stdout, stderr bytes.Buffer
		status := run(t.Context(), strings.Fields(strings.ReplaceAll(args, "DIR", dir)), &stdout, &stderr)
		if status != 1 || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) || strings.Contains(stderr.String(), "hunter2") {
			t.Errorf("%s: status %d, %q and %q; want %q", args, status, &stdout, &stderr, want)
		}
	}
}
