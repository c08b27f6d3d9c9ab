package table_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

// pulling is an origin whose commit 1 put SF1 and SF2, and an empty copy.
type pulling struct {
	*testing.T
	origin, replica *table.Table
	// beforeCommit runs once, before the copy's next commit.
	beforeCommit func()
}

func newPulling(t *testing.T) *pulling {
	ctx, origin, remove := exampleTable()
	t.Cleanup(remove)
	p := &pulling{T: t, origin: origin}
	local, err := storage.NewLocal(t.TempDir())
	p.check(err)
	store := storagetest.Intercept(local, func(call storagetest.Call) error {
		if call.Kind == storagetest.PutIfAbsent && strings.HasSuffix(call.Name, ".commit") && p.beforeCommit != nil {
			race := p.beforeCommit
			p.beforeCommit = nil
			race()
		}
		return nil
	})
	p.replica, err = table.Create(ctx, "copy", newestOf(ctx, origin).Spec(), table.OnStore(table.Options{Maintenance: table.Manual}, store, nil))
	p.check(err)
	t.Cleanup(func() { p.check(p.replica.Close(ctx)) })
	return p
}

func (p *pulling) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// after returns the origin's snapshot once a commit to it has succeeded.
func (p *pulling) after(_ table.Commit, err error) *table.Snapshot {
	p.Helper()
	p.check(err)
	return newestOf(p.Context(), p.origin)
}

func (p *pulling) put(rows ...Waybill) *table.Snapshot {
	return p.after(p.origin.Upsert(p.Context(), table.Structs(rows), nil))
}

// pull also checks that the copy then has the rows that it should.
func (p *pulling) pull(from *table.Snapshot, opts table.PullOptions) {
	p.Helper()
	ctx := p.Context()
	p.check(errorOf(p.replica.Pull(ctx, from, &opts)))
	got, err := sortedText(newestOf(ctx, p.replica).Scan(ctx, nil))
	p.check(err)
	want, err := sortedText(from.Scan(ctx, &table.ScanOptions{Where: opts.Where}))
	if p.check(err); got != want {
		p.Errorf("at commit %d the copy has\n%s\nwant\n%s", from.Number(), got, want)
	}
}

func TestPullFollowsErasuresAndRestores(t *testing.T) {
	for _, opts := range []table.PullOptions{{}, {Source: "live", Where: table.Eq("city", "Oslo")}} {
		p, ctx := newPulling(t), t.Context()
		first := newestOf(ctx, p.origin)
		p.pull(first, opts)
		p.pull(p.put(Waybill{ID: "SF1", Version: 9, City: table.Set("Lima")}, Waybill{ID: "SF2", Version: 9, City: table.Set("Oslo")}), opts)
		p.pull(p.after(p.origin.Delete(ctx, table.Structs([]struct{ ID string }{{"SF2"}}), nil)), opts)
		p.pull(p.after(p.origin.Restore(ctx, 1)), opts)

		noon := time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
		last := p.after(p.origin.Transact(ctx, func(tx *table.Tx) error { return tx.Advance(table.Progress{Watermark: noon}) }))
		if p.pull(last, opts); !newestOf(ctx, p.replica).Watermark().Equal(noon) {
			t.Error("the watermark did not reach the copy")
		}
		for _, s := range []*table.Snapshot{first, last} {
			if commit, err := p.replica.Pull(ctx, s, &opts); err != nil || !commit.Skipped {
				t.Errorf("pulling commit %d again gave %+v, %v", s.Number(), commit, err)
			}
		}
	}
}

// The loser's difference lacks a row that changed and changed back, which the winner wrote.
func TestAPullThatLosesARaceStartsAgain(t *testing.T) {
	p, ctx := newPulling(t), t.Context()
	p.pull(newestOf(ctx, p.origin), table.PullOptions{})
	between := p.put(Waybill{ID: "SF3", Version: 1})
	p.beforeCommit = func() { p.pull(between, table.PullOptions{}) }
	if p.pull(p.after(p.origin.Restore(ctx, 1)), table.PullOptions{}); p.beforeCommit != nil {
		t.Error("there was no race")
	}
}

func TestPullRefusesWhatItCannotContinue(t *testing.T) {
	p, ctx := newPulling(t), t.Context()
	p.pull(newestOf(ctx, p.origin), table.PullOptions{})
	for _, from := range []*table.Snapshot{nil, newestOf(ctx, newPulling(t).origin)} {
		if _, err := p.replica.Pull(ctx, from, nil); !errors.As(err, new(*table.InputError)) {
			t.Errorf("got %v, want a refusal", err)
		}
	}
	p.put(Waybill{ID: "SF3", Version: 1})
	var results []bool
	for _, retain := range []table.Retention{{}, {Commits: 1}} {
		report, err := p.origin.Clean(ctx, &table.CleanOptions{Retain: retain})
		p.check(err)
		results = append(results, report.Oldest > 0)
	}
	if !slices.Equal(results, []bool{false, true}) {
		t.Errorf("history was cleaned: %v, but a zero Retention should keep it", results)
	}
	if _, err := p.replica.Pull(ctx, newestOf(ctx, p.origin), nil); !errors.Is(err, table.ErrExpired) {
		t.Errorf("got %v, want ErrExpired", err)
	}
}

func TestAFirstPullNeedsNoHistory(t *testing.T) {
	p, ctx := newPulling(t), t.Context()
	p.put(Waybill{ID: "SF3", Version: 1})
	p.check(errorOf(p.origin.Clean(ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}})))
	p.pull(newestOf(ctx, p.origin), table.PullOptions{})
	p.pull(p.put(Waybill{ID: "SF4", Version: 1}), table.PullOptions{})
}

func TestPullOfSomeColumnsKeepsTheKey(t *testing.T) {
	p, ctx := newPulling(t), t.Context()
	first := newestOf(ctx, p.origin)
	for _, from := range []*table.Snapshot{first, p.put(Waybill{ID: "SF1", Version: 2})} {
		p.check(errorOf(p.replica.Pull(ctx, from, &table.PullOptions{Columns: []string{"version", "city"}})))
		got, _, err := table.Get[Waybill](ctx, newestOf(ctx, p.replica), "SF1")
		want := Waybill{ID: "SF1", Version: from.Number(), City: table.Set("Oslo"), State: table.Null[string]()}
		if p.check(err); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
