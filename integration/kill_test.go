package integration

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

var kills = flag.Int("kills", 40, "how many processes to kill on each store")

const (
	writers, services = 8, 2
	// A batch has so many rows of its own, besides those that it updates.
	batchRows = 5
	// sharedKeys is how many rows all writers fight over.
	sharedKeys = 10
	// patience is how long a writer may go without a commit before it has starved.
	patience = 2 * time.Minute

	roleVariable, locationVariable = "TARN_TEST_ROLE", "TARN_TEST_LOCATION"
)

// TestMain lets the test binary be a writer or a service, until it is killed.
func TestMain(m *testing.M) {
	role, err := strconv.Atoi(os.Getenv(roleVariable))
	if err != nil {
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends if the test dies.
		os.Exit(1)
	}()
	fmt.Fprintln(os.Stderr, play(context.Background(), role, os.Getenv(locationVariable)))
	os.Exit(1)
}

type entry struct {
	ID      string
	Version int64
	Shelf   int64
}

// batchOf returns a writer's batch of a number. It inserts rows, moves one of the
// last batch to another partition, and updates a row that all writers share.
func batchOf(writer int, number int64) (rows []entry) {
	for i := range int64(batchRows) {
		rows = append(rows, entry{fmt.Sprintf("%d/%d/%d", writer, number, i), 0, i % 3})
	}
	version := number*writers + int64(writer)
	return append(rows,
		entry{fmt.Sprintf("%d/%d/0", writer, number-1), 1, 1},
		entry{fmt.Sprint("shared/", version*7%sharedKeys), version, version % 3})
}

func sourceOf(writer int) string { return fmt.Sprint("writer ", writer) }

func play(ctx context.Context, role int, location string) error {
	tbl, err := table.Open(ctx, location, &table.Options{Maintenance: table.Manual, Writer: fmt.Sprint(role)})
	if err != nil {
		return err
	}
	if role >= writers {
		return serve(ctx, tbl)
	}
	for {
		s, err := tbl.Snapshot(ctx, nil)
		if err != nil {
			return err
		}
		// The commit of a process that was killed may yet land, so batches can repeat.
		last, _ := s.Source(sourceOf(role)).Offset.Get()
		next := last + 1
		progress := []table.Progress{{Source: sourceOf(role), Offset: table.Set(next)}}
		commit, err := tbl.Upsert(ctx, table.Structs(batchOf(role, next)), &table.WriteOptions{Progress: progress})
		if err != nil {
			return err
		}
		fmt.Println(next, commit.Duration.Milliseconds())
		time.Sleep(rand.N(100 * time.Millisecond))
	}
}

// serve runs services at random. Its cleans keep no history, so they race with every write.
func serve(ctx context.Context, tbl *table.Table) (err error) {
	for err == nil || errors.Is(err, table.ErrConflict) {
		time.Sleep(rand.N(200 * time.Millisecond))
		switch n := rand.IntN(16); {
		case n < 5:
			_, err = tbl.Compact(ctx, &table.CompactOptions{Strategy: compaction.All(compaction.MergeLogs + compaction.Action(n%3))})
		case n < 8:
			_, err = tbl.Clean(ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}})
		case n < 9:
			_, err = tbl.Cluster(ctx, &table.ClusterOptions{By: []string{"version"}})
		default:
			err = tbl.Maintain(ctx)
		}
	}
	return err
}

// player keeps one role filled by a process.
type player struct {
	role            int
	location, spare string
	// acknowledged is the last batch that a process reported, and slowest the
	// milliseconds of its longest commit.
	acknowledged, slowest atomic.Int64

	process *exec.Cmd
	stderr  bytes.Buffer
	reading sync.WaitGroup
}

func (p *player) start(t *testing.T) {
	p.process = exec.Command(os.Args[0])
	p.process.Env = append(os.Environ(), fmt.Sprint(roleVariable, "=", p.role), locationVariable+"="+p.location, "TMPDIR="+p.spare)
	p.process.Stderr = &p.stderr
	_, inErr := p.process.StdinPipe()
	out, outErr := p.process.StdoutPipe()
	if err := errors.Join(inErr, outErr, p.process.Start()); err != nil {
		p.process = nil
		t.Fatal(err)
	}
	p.reading.Go(func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			var batch, took int64
			if _, err := fmt.Sscan(lines.Text(), &batch, &took); err != nil || batch <= p.acknowledged.Swap(batch) {
				t.Errorf("writer %d lost an acknowledged batch, and reports %q", p.role, lines.Text())
			}
			p.slowest.Store(max(p.slowest.Load(), took))
		}
	})
}

func (p *player) kill(t *testing.T) {
	if p.process == nil {
		return
	}
	_ = p.process.Process.Kill() // One that has ended has said why.
	p.reading.Wait()
	_ = p.process.Wait()
	if p.process = nil; p.stderr.Len() > 0 {
		t.Errorf("process %d failed: %s", p.role, &p.stderr)
		p.stderr.Reset()
	}
}

// awaitProgress waits until each writer has committed again, against all the others.
func awaitProgress(t *testing.T, players []*player) {
	var marks [writers]int64
	for i := range marks {
		marks[i] = players[i].acknowledged.Load()
	}
	deadline := time.Now().Add(patience)
	for i, mark := range marks {
		for ; players[i].acknowledged.Load() == mark; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("writer %d has starved", i)
			}
		}
	}
}

func TestKilledProcessesLoseNothing(t *testing.T) {
	t.Run("disk", func(t *testing.T) { killProcesses(t, t.TempDir()) })
	t.Run("S3", func(t *testing.T) { killProcesses(t, s3Server.newLocation(t)) })
}

func killProcesses(t *testing.T, location string) {
	schema, err := table.SchemaOf[entry]()
	if err != nil {
		t.Fatal(err)
	}
	spec := table.Spec{Schema: schema, Key: []string{"id"}, OrderBy: "version", PartitionBy: []table.Partitioning{{Column: "shelf"}}}
	tbl, err := table.Create(t.Context(), location, spec, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer tbl.Close(t.Context())
	players, spare := make([]*player, writers+services), t.TempDir()
	for role := range players {
		players[role] = &player{role: role, location: location, spare: spare}
		defer players[role].kill(t)
		players[role].start(t)
	}
	for killed := 0; killed < *kills && !t.Failed(); killed++ {
		if killed%100 == 0 {
			awaitProgress(t, players)
		}
		time.Sleep(rand.N(300 * time.Millisecond))
		victim := players[rand.IntN(len(players))]
		victim.kill(t)
		victim.start(t)
	}
	if !t.Failed() {
		awaitProgress(t, players)
	}
	for _, p := range players {
		p.kill(t)
	}
	checkBatches(t, tbl, players[:writers])
}

// checkBatches wants exactly the rows of the batches that the offsets count.
func checkBatches(t *testing.T, tbl *table.Table, players []*player) {
	ctx := t.Context()
	// This commit takes the number that any request still in flight is for.
	if _, err := tbl.Pin(ctx, "end", nil); err != nil {
		t.Fatal(err)
	}
	s, err := tbl.Snapshot(ctx, &table.SnapshotOptions{Pin: "end"})
	if err != nil {
		t.Fatal(err)
	}
	want, batches := map[string]entry{}, int64(0)
	for writer, p := range players {
		stored, _ := s.Source(sourceOf(writer)).Offset.Get()
		if stored < p.acknowledged.Load() {
			t.Errorf("writer %d is at batch %d, but %d was acknowledged", writer, stored, p.acknowledged.Load())
		}
		t.Logf("writer %d: %d batches, the slowest in %d ms", writer, stored, p.slowest.Load())
		for number := range stored {
			for _, row := range batchOf(writer, number+1) {
				if row.Version >= want[row.ID].Version {
					want[row.ID] = row
				}
			}
		}
		batches += stored
	}
	for row, err := range table.Scan[entry](ctx, s, nil) {
		if err != nil || row != want[row.ID] {
			t.Fatalf("got %v, %v; want %v", row, err, want[row.ID])
		}
		delete(want, row.ID)
	}
	if len(want) > 0 {
		t.Errorf("%d rows are lost", len(want))
	}
	operations := map[string]int64{}
	for commit, err := range tbl.Timeline(ctx, -1) {
		if err != nil {
			t.Fatal(err)
		}
		operations[commit.Operation]++
	}
	if t.Log("commits:", operations); operations["upsert"] != batches {
		t.Errorf("%d batches took %d commits", batches, operations["upsert"])
	}
	if err := s.Verify(ctx); err != nil {
		t.Error(err)
	}
}
