package mysql

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarn-table/tarn/contrib/mysql/internal/mysqltest"
	"github.com/tarn-table/tarn/table"
)

// Tests share two servers, each test in databases of its own.
var (
	template string
	shared   [2]*mysqltest.Server
)

const passwordEnv, childEnv = "TARN_TEST_PASSWORD", "TARN_TEST_MIRROR"

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	if config := os.Getenv(childEnv); config != "" {
		return runChild(config)
	}
	if template, err = os.MkdirTemp("", "tarn-mysql-test"); err != nil {
		return err
	}
	defer os.RemoveAll(template)
	if err := errors.Join(os.Setenv(passwordEnv, mysqltest.Password), mysqltest.Initialize(template)); err != nil {
		return err
	}
	var group errgroup.Group
	for i := range shared {
		group.Go(func() (err error) {
			shared[i], err = mysqltest.Start(template, filepath.Join(template, fmt.Sprint(i)), "--default-time-zone=+05:30", "--max-connections=500")
			return err
		})
	}
	if err = group.Wait(); err == nil {
		m.Run()
	}
	for _, s := range shared {
		if s != nil {
			s.Stop()
		}
	}
	return err
}

// runChild mirrors until it is killed, or its parent ends.
func runChild(text string) error {
	var config Config
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	mirror, err := Start(ctx, &config, &Options{Logger: slog.Default()})
	if err != nil {
		return err
	}
	return mirror.Wait()
}

// MarshalText lets a Config pass to a child.
func (b Bytes) MarshalText() ([]byte, error) { return fmt.Append(nil, int64(b)), nil }

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// world is a test's database, lake and mirror.
type world struct {
	*testing.T
	ctx     context.Context
	server  *mysqltest.Server
	db      string
	config  *Config
	options Options
	log     logBuffer
	mirror  *Mirror
}

func newWorld(t *testing.T, statements ...string) *world {
	t.Parallel()
	return newWorldOn(t, shared[0], statements...)
}

// ownServer starts a server that a test may ruin.
func ownServer(t *testing.T, options ...string) *mysqltest.Server {
	s := must(mysqltest.Start(template, t.TempDir(), options...))(t)
	t.Cleanup(s.Stop)
	return s
}

func newWorldOn(t *testing.T, server *mysqltest.Server, statements ...string) *world {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	name := strings.NewReplacer("/", "_", "-", "_").Replace(strings.ToLower(t.Name()[4:]))
	w := &world{T: t, ctx: ctx, server: server, db: name[max(0, len(name)-56):] + "_db"}
	w.config = &Config{
		Lake: t.TempDir(), SpillDir: t.TempDir(), CommitInterval: 50 * time.Millisecond, IdleInterval: time.Hour,
		Sources: []Source{{Name: "a", Address: server.Address, User: mysqltest.User, PasswordEnv: passwordEnv, Tables: []string{w.db + ".*"}}},
	}
	w.options.Logger = slog.New(slog.NewTextHandler(&w.log, nil))
	t.Cleanup(func() {
		w.stop()
		cancel()
		if t.Failed() {
			t.Log("the mirror's log:\n" + w.log.String())
		}
	})
	check(t, server.Exec("DROP DATABASE IF EXISTS "+w.db, "CREATE DATABASE "+w.db))
	w.exec(statements...)
	return w
}

func (w *world) exec(statements ...string) {
	w.Helper()
	check(w, w.server.Exec(append([]string{"USE " + w.db}, statements...)...))
}

// series is a table n of the numbers i from 1 to count, to follow an INSERT INTO.
func series(count int) string {
	return fmt.Sprintf(` WITH RECURSIVE d (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM d WHERE i < 499),
		n AS (SELECT a.i * 500 + b.i + 1 AS i FROM d a, d b WHERE a.i <= %d AND a.i * 500 + b.i < %d) `, count/500, count)
}

func (w *world) proxy() *mysqltest.Proxy {
	p := must(mysqltest.NewProxy(w.server))(w)
	w.Cleanup(p.Close)
	w.config.Sources[0].Address = p.Address
	return p
}

func (w *world) start() {
	w.Helper()
	w.stop()
	w.mirror = must(Start(w.ctx, w.config, &w.options))(w)
	w.options.Resync = nil
}

func (w *world) stop() {
	if w.mirror != nil {
		check(w, w.mirror.Close(w.ctx))
		w.mirror = nil
	}
}

// spawn runs the mirror in a process, and returns what kills it.
func (w *world) spawn() (kill func()) {
	child := exec.Command(os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childEnv+"="+string(must(json.Marshal(w.config))(w))), &w.log
	must(child.StdinPipe())(w)
	check(w, child.Start())
	kill = sync.OnceFunc(func() {
		_, _ = child.Process.Kill(), child.Wait()
		if child.ProcessState.Exited() {
			w.Errorf("the mirror ended by itself: %v", child.ProcessState)
		}
	})
	w.Cleanup(kill)
	return kill
}

// sync catches up, and compares some tables with their sources.
func (w *world) sync(tables ...string) {
	w.Helper()
	if w.mirror == nil {
		w.start()
	}
	check(w, w.mirror.Sync(w.ctx))
	for _, name := range tables {
		w.compare(w.db+"."+name, shardOf{w.server, "", w.db, name})
	}
}

func (w *world) open(name string) *table.Table {
	w.Helper()
	t := must(table.Open(w.ctx, w.config.Location(name), &table.Options{Maintenance: table.Manual, Bucket: w.options.Bucket}))(w)
	w.Cleanup(func() { check(w, t.Close(w.ctx)) })
	return t
}

func (w *world) snapshot(name string) *table.Snapshot {
	w.Helper()
	return must(w.open(name).Snapshot(w.ctx, nil))(w)
}

// stored returns the committed status of the first table.
func (w *world) stored() Status { return must(ReadStatus(w.ctx, w.config, &w.options))(w)[0] }

func (w *world) await(what string, done func() bool) {
	w.Helper()
	for !done() {
		if sleep(w.ctx, 20*time.Millisecond) != nil {
			w.Fatalf("waited in vain for %s", what)
		}
	}
}
