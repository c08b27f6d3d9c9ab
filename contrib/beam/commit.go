package tarnbeam

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/state"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/timers"

	"github.com/tarn-table/tarn/table"
)

func init() {
	beam.RegisterType(reflect.TypeFor[commitFn]())
	beam.RegisterType(reflect.TypeFor[orderedCommitFn]())
}

func (d *dossier) commit(ctx context.Context, t *table.Table, since int64, reports []table.Progress) (table.Commit, error) {
	for _, source := range slices.Sorted(maps.Keys(d.Offsets)) {
		reports = append(reports, table.Progress{Source: source, Offset: table.Set(d.Offsets[source])})
	}
	return t.CommitWrite(ctx, d.Write, d.Results, &table.WriteCommitOptions{Progress: reports, Rewritten: d.Compacted, Since: table.Set(since)})
}

// commitFn commits the global window.
type commitFn struct {
	Job string
	w   worker[writeSettings]
}

func (f *commitFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *commitFn) ProcessElement(ctx context.Context, _ int, parts func(*[]byte) bool) (table.Commit, error) {
	d, err := readDossier(parts)
	if err != nil {
		return table.Commit{}, err
	}
	var reports []table.Progress
	for _, p := range f.w.settings.Progress {
		reports = append(reports, table.Progress(p))
	}
	return d.commit(ctx, f.w.table, f.w.settings.Since, reports)
}

// orderedCommitFn commits fixed windows in their order.
//
// A runner works on windows side by side, and may finish a later one first. Were
// that committed, its offsets would make the table skip the earlier one. So each
// window waits here until the watermark has passed it, and with that until all
// earlier windows have arrived.
//
// The state may be rolled back, but the table is not. A window that comes again
// then finds its own commit, since that is after Last as it was rolled back to.
type orderedCommitFn struct {
	Job     string
	Waiting state.Bag[string]
	// Last is the number of the latest commit, and Sources those named so far.
	Last    state.Value[int64]
	Sources state.Bag[string]
	Due     timers.EventTime
	w       worker[writeSettings]
}

func newOrderedCommitFn(job string) *orderedCommitFn {
	return &orderedCommitFn{
		Job: job, Waiting: state.MakeBagState[string]("waiting"), Last: state.MakeValueState[int64]("last"),
		Sources: state.MakeBagState[string]("sources"), Due: timers.InEventTime("due"),
	}
}

func (f *orderedCommitFn) Setup(ctx context.Context) error { return f.w.setUp(ctx, f.Job) }

func (f *orderedCommitFn) ProcessElement(kept state.Provider, clock timers.Provider, _ int, text []byte, _ func(table.Commit)) error {
	end, err := endOf(string(text))
	if err != nil {
		return err
	}
	f.Due.Set(clock, time.UnixMilli(end), timers.WithTag(strconv.FormatInt(end, 10)))
	return f.Waiting.Add(kept, string(text))
}

func endOf(text string) (int64, error) {
	var d struct{ End int64 }
	err := json.Unmarshal([]byte(text), &d)
	return d.End, err
}

func (f *orderedCommitFn) OnTimer(ctx context.Context, _ beam.EventTime, kept state.Provider, _ timers.Provider, _ int, timer timers.Context, emit func(table.Commit)) error {
	passed, err := strconv.ParseInt(timer.Tag, 10, 64)
	if err != nil {
		return err
	}
	waiting, _, err := f.Waiting.Read(kept)
	if err == nil {
		err = f.Waiting.Clear(kept)
	}
	var due []*dossier
	for i := 0; err == nil && i < len(waiting); i++ {
		var end int64
		if end, err = endOf(waiting[i]); err == nil && end > passed {
			err = f.Waiting.Add(kept, waiting[i])
		} else if err == nil {
			due = append(due, new(dossier))
			err = json.Unmarshal([]byte(waiting[i]), due[len(due)-1])
		}
	}
	slices.SortFunc(due, func(a, b *dossier) int { return cmp.Compare(a.End, b.End) })
	for i := 0; err == nil && i < len(due); i++ {
		err = f.commit(ctx, kept, due[i], emit)
	}
	return err
}

func (f *orderedCommitFn) commit(ctx context.Context, kept state.Provider, d *dossier, emit func(table.Commit)) error {
	last, _, err := f.Last.Read(kept)
	if err != nil {
		return err
	}
	watermarks, err := f.watermarks(kept, d)
	if err != nil {
		return err
	}
	// The search includes the latest commit, for a window that is here twice.
	commit, err := d.commit(ctx, f.w.table, max(f.w.settings.Since, last-1), watermarks)
	if err != nil {
		return err
	}
	if emit(commit); commit.Skipped {
		return nil // its number is the newest, and may be past commits still to be found
	}
	return f.Last.Write(kept, commit.Number)
}

// watermarks speaks for sources with no batch in the window too: the runner's
// watermark has passed the window for all of them.
func (f *orderedCommitFn) watermarks(kept state.Provider, d *dossier) (reports []table.Progress, err error) {
	if !f.w.settings.Watermark {
		return nil, nil
	}
	sources, _, err := f.Sources.Read(kept)
	sources = slices.Concat(sources, f.w.settings.Sources)
	for source := range d.Offsets {
		if err == nil && !slices.Contains(sources, source) {
			sources, err = append(sources, source), f.Sources.Add(kept, source)
		}
	}
	if len(sources) == 0 {
		sources = []string{""}
	}
	for _, source := range sources {
		reports = append(reports, table.Progress{Source: source, Watermark: time.UnixMilli(d.End + 1)})
	}
	return reports, err
}
