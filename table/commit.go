package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Commit describes one commit. Its fields are:
//
//   - Number, and Time, which never decreases.
//   - ID, the transaction's; Operation; and Writer, the label from Options.
//   - Puts and Deletes, which count input rows whether or not they won, and Late,
//     those among them that were behind the watermark.
//   - Bytes, the size of the files written, and Duration.
//   - Skipped, which says that there was nothing to commit: the offsets had been
//     applied before, or there was no work. Number is then the newest commit's.
type Commit = timeline.Commit

var (
	// errNothing, from a build function, ends a transaction with no commit.
	errNothing = errors.New("nothing to commit")
	// errRestart, from a build function, discards its files and begins again.
	errRestart = errors.New("the plan is out of date")
)

const maxRestarts = 8

// transaction is the one way in which anything is committed.
//
// Its build function is given a draft of the newest state, writes files, and
// changes the draft. If another commit takes the number first, build is called
// again, on a draft of the new state and with the winners' commits, and keeps
// what of its work they leave valid. No lock is held, so nothing is left to
// expire or recover when a process dies.
//
// Files are named after the snapshot that the transaction began from. Once
// cleaning has passed that snapshot they may be gone, so the transaction begins
// again, this time under a pin.
type transaction struct {
	table   *Table
	commit  Commit
	started time.Time
	// hold, if set, pins the start against cleaning for so long.
	hold time.Duration
	// begun, if set, is where a plan began whose files were made elsewhere.
	begun *timeline.State
	// pins holds the names of the pins that the transaction made for itself.
	pins []string

	// names is replaced at each restart.
	names      *timeline.Namer
	statistics statistics
}

// attempt is one call of a build function.
type attempt struct {
	*transaction
	base, draft *timeline.State
	change      timeline.Change
	// previous is the base of the last attempt, and winners the commits since.
	previous *timeline.State
	winners  []timeline.Entry
	// fresh says that no work of an earlier attempt may be kept.
	fresh bool
	// tries counts the attempts before this one.
	tries int
	// bounds holds the statistics of the files that the attempt may have added.
	bounds []metadata.FileBounds
}

func (t *Table) newID(begun int64) string {
	return fmt.Sprintf("%d-%016x%016x", begun, t.opts.random(), t.opts.random())
}

func (t *Table) newTransaction(operation string) *transaction {
	commit := Commit{ID: t.newID(t.timeline.Known().Number), Operation: operation, Writer: t.opts.Writer}
	return &transaction{table: t, commit: commit, started: time.Now()}
}

// edit runs a public operation that is a single transaction.
func (t *Table) edit(ctx context.Context, operation string, build func(context.Context, *attempt) error) (Commit, error) {
	return call(ctx, t, operation, func(ctx context.Context) (Commit, error) {
		if _, err := t.timeline.Head(ctx); err != nil {
			return Commit{}, err
		}
		return t.newTransaction(operation).run(ctx, build)
	})
}

// reshape is edit for an operation that may leave index runs to merge.
func (t *Table) reshape(ctx context.Context, operation string, build func(context.Context, *attempt) error) (Commit, error) {
	commit, err := t.edit(ctx, operation, build)
	if err == nil && !commit.Skipped {
		t.afterWrite(ctx)
	}
	return commit, err
}

// run commits, starting from the newest state that is known.
func (x *transaction) run(ctx context.Context, build func(context.Context, *attempt) error) (commit Commit, err error) {
	t := x.table
	defer func() {
		if (err != nil || commit.Skipped) && len(x.pins) > 0 && !errors.As(err, new(*UnknownOutcomeError)) {
			x.dropPins(ctx)
		}
	}()
	for restarts := 0; ; restarts++ {
		if x.hold > 0 {
			if err := x.pin(ctx, holdPrefix, timeline.Pin{Hold: true}, x.hold); err != nil {
				return Commit{}, err
			}
		}
		start := x.begun
		if start == nil {
			start = t.timeline.Known()
		}
		x.names, x.statistics = timeline.NewNamer(start, t.opts.random()), statistics{}
		entry, err := x.race(ctx, start, build)
		if errors.As(err, new(*UnknownOutcomeError)) {
			return Commit{}, err
		}
		if err == nil {
			x.names.Discard(ctx, t.store, entry.Paths())
			t.observer.committed(ctx, entry.Commit)
			return entry.Commit, nil
		}
		x.names.Discard(ctx, t.store, nil)
		explained := t.timeline.Explain(ctx, start.Number, err)
		fenced := errors.Is(err, errFenced) || errors.Is(explained, ErrExpired) && !errors.Is(err, ErrExpired)
		switch {
		case errors.Is(err, errNothing):
			return Commit{Number: t.timeline.Known().Number, Skipped: true}, nil
		case !fenced && !errors.Is(err, errRestart):
			return Commit{}, explained
		case restarts == maxRestarts || x.begun != nil:
			return Commit{}, fmt.Errorf("%s: %w (%v)", x.commit.Operation, ErrConflict, err.Error())
		case fenced && restarts > 0 || fenced && time.Since(x.started) > time.Second:
			x.hold = max(x.hold, time.Hour+10*time.Since(x.started))
		}
	}
}

var errFenced = errors.New("cleaning has passed the snapshot that the transaction began from")

// race makes attempts until one wins.
func (x *transaction) race(ctx context.Context, start *timeline.State, build func(context.Context, *attempt) error) (timeline.Entry, error) {
	t := x.table
	a := &attempt{base: start, previous: start, fresh: true}
	for {
		a.transaction, a.draft = x, a.base.Draft()
		began := time.Now()
		if err := build(ctx, a); err != nil {
			return timeline.Entry{}, err
		}
		if err := a.finish(ctx); err != nil {
			return timeline.Entry{}, err
		}
		took := time.Since(began)
		if err := x.awaitTurn(ctx, a.base); err != nil {
			return timeline.Entry{}, err
		}
		if t.timeline.Known().Number == a.base.Number {
			x.commit.Duration = time.Since(x.started)
			_, entry, err := t.timeline.Append(ctx, a.base, a.draft, x.commit, a.change)
			if !errors.Is(err, timeline.ErrLost) {
				return entry, err
			}
		}
		t.observer.lost(ctx, x.commit.Operation, a.base.Number+1)
		head, err := t.timeline.Head(ctx)
		if err == nil && x.starving(a.tries+1, took) {
			err, head = x.claimTurn(ctx, time.Since(began)), t.timeline.Known()
		}
		if err != nil {
			return timeline.Entry{}, err
		}
		if head.Fence > start.Number {
			return timeline.Entry{}, errFenced
		}
		a = &attempt{base: head, previous: a.base, fresh: head.Epoch != a.base.Epoch, tries: a.tries + 1}
		if a.winners, err = t.timeline.Entries(ctx, a.previous.Number, head.Number); err != nil {
			return timeline.Entry{}, err
		}
	}
}

// statistics is a run that was written for some files.
type statistics struct {
	files []metadata.FileBounds
	run   *timeline.Run
}

// finish does what every commit needs after its own work.
func (a *attempt) finish(ctx context.Context) (err error) {
	maps.DeleteFunc(a.draft.Pins, func(name string, _ timeline.Pin) bool { return slices.Contains(a.pins, name) })
	sizes := map[string]int64{}
	if len(a.bounds) > 0 {
		for f := range a.draft.DataFiles() {
			sizes[f.Path] = f.Size
		}
	}
	files := slices.DeleteFunc(a.bounds, func(f metadata.FileBounds) bool { return sizes[f.Path] == 0 })
	if !slices.EqualFunc(files, a.statistics.files, func(a, b metadata.FileBounds) bool { return a.Path == b.Path }) {
		if a.statistics.run, err = a.table.metadata.WriteStatistics(ctx, files, a.names.MetadataPath); err != nil {
			return err
		}
		a.statistics.files = files
	}
	if a.statistics.run != nil {
		a.draft.Statistics = append(a.draft.Statistics, a.statistics.run)
	}
	added := map[string]int64{}
	for _, f := range files {
		added[f.Path] = sizes[f.Path]
	}
	for _, f := range a.change.Written {
		added[f.Path] = f.Size
	}
	for _, log := range a.draft.Logs {
		if a.names.Made(log.File.Path) {
			added[log.File.Path] = log.File.Size
		}
	}
	for _, run := range slices.Concat(a.draft.Index, a.draft.Statistics) {
		for _, table := range run.Tables {
			if a.names.Made(table.Path) {
				added[table.Path] = table.Size
			}
		}
	}
	a.commit.Bytes = 0
	for _, size := range added {
		a.commit.Bytes += size
	}
	return nil
}

func (a *attempt) layout() *ops.Layout { return a.table.layout(a.draft.Config) }

// configure changes the draft's configuration.
func (a *attempt) configure(change func(*timeline.Config)) {
	c := *a.draft.Config
	change(&c)
	a.draft.Config = &c
}

func (t *Table) output(l *ops.Layout, names *timeline.Namer, workers int) filegroup.Output {
	return filegroup.Output{Files: t.files, Layout: l, Names: names, Workers: workers, WindowBytes: t.budget.WindowBytes()}
}

// Outcome settles a transaction that ended in an *UnknownOutcomeError: it
// returns its commit, or false if it did not commit and now never can.
func (t *Table) Outcome(ctx context.Context, id string) (commit Commit, committed bool, err error) {
	err = t.do(ctx, "outcome", func(ctx context.Context) error {
		text, _, _ := strings.Cut(id, "-")
		searched, err := strconv.ParseInt(text, 10, 64)
		if err != nil || text == id {
			return inputf("", "%q is not a transaction's id", id)
		}
		search := func() error {
			head, err := t.timeline.Head(ctx)
			for ; err == nil && !committed && searched <= head.Number; searched++ {
				commit, err = t.timeline.Commit(ctx, searched)
				committed = err == nil && commit.ID == id
			}
			if committed {
				return t.timeline.Sync(ctx)
			}
			return err
		}
		if err := search(); err != nil || committed {
			return err
		}
		// A request still in flight can only be for the next number, so take that.
		if _, err := t.newTransaction("settle").run(ctx, func(context.Context, *attempt) error { return nil }); err != nil {
			return fmt.Errorf("cannot settle transaction %s: %v", id, err.Error())
		}
		return search()
	})
	if !committed {
		commit = Commit{}
	}
	return commit, committed, err
}
