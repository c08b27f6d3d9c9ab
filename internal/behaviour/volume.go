package behaviour

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

var volumeTests = []test{
	{"every random key is found", uncompacted, everyKeyIsFound},
	{"files end near the target size", uncompacted, filesNearTarget},
	{"a large group is scanned in parts", defaults, largeGroupInParts},
	{"a batch touches ten thousand partitions", defaults, func(f *fixture) {
		f.create(partitioned)
		f.table = f.open(func(o *table.Options) { o.Budget = table.NewBudget(32 << 20) })
		rows := items(0, 20_000, 1)
		for version := range 2 {
			for i := range rows {
				rows[i].P = fmt.Sprint((i + version) % 10_000)
			}
			f.upsert(table.Structs(rows))
		}
		f.wantCount(len(rows))
		equal(f, "partitions", f.snapshot().Info().Partitions, 10_000)
		f.same(f.lines(f.snapshot().Scan(f.ctx, &table.ScanOptions{Columns: []string{"a"}, Where: table.Eq("p", "8")})), "a=7", "a=10007")
		if files := len(f.files()); files > 100 {
			f.Errorf("two commits made %d files", files)
		}
	}},
}

func everyKeyIsFound(f *fixture) {
	keys := *keyCount
	f.create(groupsOf(min(int64(keys)*10, 128<<20)))
	f.table = f.open(func(o *table.Options) { o.Budget = table.NewBudget(min(int64(keys)*200, 1<<30)) })
	each := func(visit func([]item)) {
		for from, step := 0, min(keys/12, 1<<20)+1; from < keys; from += step {
			visit(items(from, min(from+step, keys), 1))
		}
	}
	each(func(rows []item) { f.upsert(table.Structs(rows)) })
	find := func(rows []item) {
		for batches := table.Structs(rows); batches.Next(); {
			_, found, err := f.snapshot().Get(f.ctx, batches.RecordBatch(), &table.GetOptions{Columns: []string{"a"}})
			check(f, err)
			equal(f, "the first key not found", slices.Index(found, false), -1)
		}
	}
	each(find)
	runs := f.snapshot().Info().IndexRuns
	check(f, f.table.Maintain(f.ctx))
	if merged := f.snapshot().Info().IndexRuns; runs > 0 && merged >= runs {
		f.Errorf("maintenance left %d index runs of %d", merged, runs)
	}
	each(find)
	f.wantCount(keys)
}

func largeGroupInParts(f *fixture) {
	const loaded, added = 40_000, 500
	f.create()
	rows := items(0, loaded+added, 1)
	noise := storagetest.Noise(1, 120*len(rows))
	for i := range rows {
		rows[i].P = fmt.Sprintf("%x", noise[i*120:][:120])
	}
	f.upsert(table.Structs(rows[:loaded]))
	var deletes []struct{ ID string }
	for i := 0; i < loaded; i += 40 {
		deletes = append(deletes, struct{ ID string }{rows[i].ID})
	}
	f.ok(f.table.Delete(f.ctx, table.Structs(deletes), nil))
	f.compact(compaction.Fold)
	f.upsert(table.Structs(items(loaded-added, loaded+added, 2)))

	f.table = f.open(func(o *table.Options) { o.Workers = 4 })
	plan, err := f.snapshot().PlanScan(f.ctx, nil)
	check(f, err)
	equal(f, "one group has several tasks", plan.Stats.Groups == 1 && len(plan.Tasks) > 1, true)
	versions := make([]int64, len(rows))
	for row, err := range table.Scan[item](f.ctx, f.snapshot(), nil) {
		check(f, err)
		versions[row.A] += row.Version
	}
	for i, got := range versions {
		want := int64(min(i%40, 1))
		if i >= loaded-added {
			want = 2
		}
		equal(f, "the sum of a key's versions", [2]int64{int64(i), got}, [2]int64{int64(i), want})
	}
	for _, err := range table.Scan[item](f.ctx, f.snapshot(), nil) {
		check(f, err)
		break // Close would hang if this left the scan running
	}
}

func filesNearTarget(f *fixture) {
	commits, rows := size(30, 1000), size(16_000, 1_000_000)
	const rowBytes, groups = 50, 8
	f.create(groupsOf(int64(rows * rowBytes / groups)))
	f.table = f.open(func(o *table.Options) { o.Maintenance = table.Inline })
	for n := range commits {
		f.upsert(table.Structs(items(3*n, 3*n+3, 1)))
	}
	equal(f, "groups after small commits", f.snapshot().Info().Groups, 1)
	f.upsert(table.Structs(items(3*commits, rows, 1)))
	f.compact(compaction.Full)
	export, err := f.table.Export(f.ctx, "export")
	check(f, err)
	for _, file := range export.Files {
		if share := float64(file.Rows) * groups / float64(rows); share < 0.25 || share > 2 {
			f.Errorf("%s has %.2f times the target size", file.Path, share)
		}
	}
	f.wantCount(rows)
}

// memoryIsFlat counts all the bytes that an upsert allocates, which bounds its peak.
// It takes the least of three, since the first fills caches that the budget bounds.
func memoryIsFlat(f *fixture) {
	rows := size(10_000, 100_000)
	f.create(groupsOf(int64(rows) * 25))
	allocated := func(rows int) uint64 {
		f.transact(func(tx *table.Tx) error {
			return tx.Overwrite(f.ctx, table.Filter{}, table.Structs(items(0, rows, 1)), nil)
		})
		least := ^uint64(0)
		for n := range 3 {
			row := table.Structs(items(n, n+1, 2))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			f.ok(f.table.Upsert(f.ctx, row, nil))
			runtime.ReadMemStats(&after)
			least = min(least, after.TotalAlloc-before.TotalAlloc)
		}
		return least
	}
	if small, large := allocated(rows), allocated(10*rows); large > 2*small+64<<10 {
		f.Errorf("one row took %d bytes, and %d in a table ten times as large", small, large)
	}
}
