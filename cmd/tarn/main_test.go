package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// A shell runs the command in a folder of its own.
type shell struct {
	*testing.T
	dir string
}

func newShell(t *testing.T) shell {
	t.Parallel()
	return shell{t, t.TempDir()}
}

// args splits a command line at spaces. A leading @ stands for the folder.
func (s shell) args(line string) []string {
	words := strings.Fields(line)
	for i, word := range words {
		if name, ok := strings.CutPrefix(word, "@"); ok {
			words[i] = filepath.Join(s.dir, name)
		}
	}
	return words
}

func (s shell) run(line string, stdin ...string) (code int, stdout, stderr string) {
	var out, errOut bytes.Buffer
	code = run(s.Context(), s.args(line), strings.NewReader(strings.Join(stdin, "\n")), &out, &errOut)
	return code, out.String(), strings.ReplaceAll(errOut.String(), s.dir+string(filepath.Separator), "")
}

func (s shell) ok(line string, stdin ...string) string {
	s.Helper()
	code, stdout, stderr := s.run(line, stdin...)
	if code != 0 {
		s.Fatalf("tarn %s: exit %d: %s", line, code, stderr)
	}
	return stdout
}

// prints checks the lines of the output, in any order.
func (s shell) prints(line string, want ...string) {
	s.Helper()
	got := strings.FieldsFunc(s.ok(line), func(r rune) bool { return r == '\n' })
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		s.Errorf("tarn %s printed\n%s\nwant\n%s", line, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func (s shell) mentions(line string, want ...string) {
	s.Helper()
	got := strings.Join(strings.Fields(s.ok(line)), " ")
	for _, part := range want {
		if !strings.Contains(got, part) {
			s.Errorf("tarn %s printed %s, without %s", line, got, part)
		}
	}
}

func (s shell) fails(wantCode int, want, line string, stdin ...string) {
	s.Helper()
	if code, _, stderr := s.run(line, stdin...); code != wantCode || !strings.Contains(stderr, want) {
		s.Errorf("tarn %s: exit %d: %s\nwant exit %d: %s", line, code, stderr, wantCode, want)
	}
}

func (s shell) write(name string, lines ...string) {
	s.Helper()
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(strings.Join(lines, "\n")), 0o600); err != nil {
		s.Fatal(err)
	}
}

func (s shell) read(name string) string {
	s.Helper()
	content, err := os.ReadFile(filepath.Join(s.dir, name))
	if err != nil {
		s.Fatal(err)
	}
	return string(content)
}

const (
	oslo = `{"id":1,"v":1,"city":"Oslo","fee":10}`
	rome = `{"id":2,"v":1,"city":"Rome","fee":20}`
	lima = `{"id":3,"v":1,"city":"Lima","fee":30}`
)

// orders makes the table @t, with three rows in commit 1.
func orders(t *testing.T, flags string) shell {
	s := newShell(t)
	s.write("orders", oslo, rome, lima)
	s.ok("create @t --like @orders --key id --order-by v " + flags)
	s.ok("upsert @t @orders")
	return s
}

func TestMistakesInTheCommandLine(t *testing.T) {
	s := orders(t, "")
	for line, want := range map[string]string{
		"scna @t":                           "Did you mean this?",
		"scan":                              "missing TABLE",
		"upsert @t":                         "missing FILE",
		"info @t more":                      `unexpected argument "more"`,
		"scan @t --format csv":              "unknown format",
		"scan @t --memory lots":             "expected a size",
		"get @t -5":                         "put -- before",
		"create @u --like @orders":          `"key" not set`,
		"delete @t":                         "either FILEs of keys or --where",
		"delete @t @orders --where id=1":    "either FILEs of keys or --where",
		"update @t --set fee=1":             "--where, or give --all",
		"changes @t":                        "[from cursor]",
		"changes @t --from 0 --follow -o x": "never ends",
		"upsert @t @orders --source a":      "needs --offset",
		"pin @t 17":                         "a number or a time",
		"wait @t --watermark soon":          "expected a time",
	} {
		s.fails(exitUsage, want, line)
	}
	s.fails(exitUsage, "would replace the input", "upsert @t @orders --reject-file @orders")
	s.prints("scan @t", oslo, rome, lima)
}

func TestInterruptCommitsNothing(t *testing.T) {
	s := orders(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	stdin, feeder := io.Pipe()
	defer feeder.Close()
	go func() {
		_, _ = io.WriteString(feeder, strings.Repeat(`{"id":9,"v":1}`+"\n", 100_000))
		cancel()
	}()
	var stderr strings.Builder
	code := run(ctx, s.args("upsert @t - --reject-file @bad"), stdin, io.Discard, &stderr)
	if code != exitInterrupted || stderr.String() != "tarn: interrupted; nothing was committed\n" {
		t.Errorf("exit %d: %s", code, &stderr)
	}
	if files, _ := os.ReadDir(s.dir); len(files) != 2 {
		t.Errorf("left %v", files)
	}
	s.prints("scan @t", oslo, rome, lima)
}

func TestAClosedPipeEndsQuietly(t *testing.T) {
	s := orders(t, "")
	reader, stdout := io.Pipe()
	reader.Close()
	for _, line := range []string{"scan @t", "scan @t --format parquet", "scan @t --format arrow", "timeline @t", "changes @t --cursor c", "upsert @t @orders"} {
		var stderr strings.Builder
		if code := run(t.Context(), s.args(line), nil, stdout, &stderr); code != 0 || stderr.Len() > 0 {
			t.Errorf("tarn %s: exit %d: %s", line, code, &stderr)
		}
	}
	if unread := s.ok("changes @t --cursor c"); strings.Count(unread, "\n") != 3 {
		t.Errorf("the cursor moved past changes that nobody read: %s", unread)
	}
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	s := newShell(t)
	const row = `{"id":"\u001b[2J","\u009bname":1}`
	shown := s.ok("create @t --like - --key id", row) + s.ok("upsert @t - --writer \x1bc --source \x07 --offset 1", row)
	_, _, complaint := s.run("upsert @t -", "{\"id\":\x1b[2J}")
	shown += complaint + s.ok("scan @t --format table") + s.ok("info @t") + s.ok("timeline @t")
	if strings.ContainsAny(shown, "\x1b\u009b\x07") || !strings.Contains(shown, `\u001b[2J`) {
		t.Errorf("printed %q", shown)
	}
}

func TestSizesAndDurations(t *testing.T) {
	for text, want := range map[string]int64{"100": 100, "1.5GiB": 3 << 29, "2g": 2 << 30, "5 MB": 5e6, "0": 0, "-1": 0, "1XB": 0, "9999999T": 0} {
		if got, err := parseSize(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("size %s: %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "1.5d": 36 * time.Hour, "1h2d": 0, "-1h": 0, "7": 0, "999999d": 0} {
		if got, err := parseDuration(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("duration %s: %v, %v", text, got, err)
		}
	}
}
