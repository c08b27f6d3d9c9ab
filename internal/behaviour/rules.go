package behaviour

import (
	"fmt"
	"path"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

// leaves returns a test in which each script is a commit.
func leaves(want string, scripts ...string) func(*fixture) {
	return func(f *fixture) {
		f.create()
		f.write(scripts...)
		f.want(want)
	}
}

var ruleTests = []test{
	{"a tombstone outlives upkeep", everywhere, func(f *fixture) {
		f.create()
		f.write("k@2", "delete k@10")
		f.compact(compaction.Full)
		f.clean()
		f.write("k@1")
		f.want()
		f.write("k@11")
		f.want("k@11")
	}},
	{"an unordered delete erases", everywhere, leaves("k@50", "k@100", "delete k", "k@50")},
	{"late puts lose", everywhere, leaves("k@5", "k@5", "k@4", "k@3")},
	{"a late delete loses", everywhere, leaves("k@11 a=1", "k@10 a=1", "delete k@5", "k@11")},
	{"a key never seen gets a tombstone", everywhere, leaves("j@1", "j@1; delete k@5", "k@4")},
	{"partial puts replay in order", everywhere, leaves("k@8 a=0", "k@5 a=0 b=0", "k@3 a=1", "k@7 b=2", "k@8 b=null")},
	{"partial puts in a batch replay in order", everywhere, leaves("k@8 a=0", "k@5 a=0 b=0", "k@3 a=1; k@7 b=2; k@8 b=null")},
	{"ties go by input order", everywhere, func(f *fixture) {
		f.create()
		var want []string
		for _, workers := range []int{1, 2, 8} {
			f.table = f.open(func(o *table.Options) { o.Workers = workers })
			f.write(fmt.Sprintf("k%d@5; delete j%[1]d@5; delete k%[1]d@5; j%[1]d@5", workers))
			want = append(want, fmt.Sprintf("j%d@5", workers))
			f.want(want...)
		}
	}},
	{"a filter sees no losing value", everywhere, func(f *fixture) {
		f.create()
		f.write("k@1003 a=23", "k@1001 a=25")
		f.same(f.lines(f.snapshot().Scan(f.ctx, &table.ScanOptions{Where: table.Eq("a", 25)})))
		f.write("k@1004 a=27")
		f.same(f.lines(f.snapshot().Scan(f.ctx, &table.ScanOptions{Where: table.Eq("a", 23)})))
	}},
	{"key parts do not run together", everywhere, func(f *fixture) {
		f.create(func(s *table.Spec) { s.Key = []string{"id", "p"} })
		f.write("a,b@1 p=c; a@1 p=b,c", "a,b@2 p=c; a@2 p=b,c")
		f.want("a,b@2 p=c", "a@2 p=b,c")
	}},
	{"a null key part is refused", everywhere, nullKeyPart},
	{"odd partition values stay exact", everywhere, func(f *fixture) {
		f.create(partitioned)
		var rows []string
		for i, value := range []string{"p", "P", "p/q", "..", "../..", "", "null", "__HIVE_DEFAULT_PARTITION__", "%2F", strings.Repeat("é", 300)} {
			rows = append(rows, fmt.Sprintf("k%d@1 p=%s", i, value))
		}
		f.write(strings.Join(rows, ";"), strings.Join(rows, ";"))
		rows[6] = "k6@1"
		f.want(rows...)
		equal(f, "partitions", f.snapshot().Info().Partitions, len(rows))
		export, err := f.table.Export(f.ctx, "export")
		check(f, err)
		listed := strings.Join(f.files(), "\n") + "\n"
		for _, file := range export.Files {
			if path.Dir(path.Dir(file.Path)) != "data" || !strings.Contains(listed, file.Path+"\n") {
				f.Errorf("%s is not in a partition's folder under the table's root", file.Path)
			}
		}
	}},
	{"a row moves and comes back", moving, func(f *fixture) {
		f.create(partitioned)
		f.write("k@0 a=7 p=p1")
		for version, p := range []string{"p2", "p3", "p1"} {
			f.write(fmt.Sprintf("k@%d p=%s", version, p))
			f.want(fmt.Sprintf("k@%d a=7 p=%s", version, p))
		}
	}},
	{"a late put moves no row", moving, func(f *fixture) {
		f.create(partitioned)
		f.write("k@10 p=p2", "k@5 p=p1")
		f.want("k@10 p=p2")
	}},
	{"the stored bucket count is used", defaults, func(f *fixture) {
		f.index = table.BucketIndex
		f.create(func(s *table.Spec) { s.Buckets = 4 })
		f.upsert(table.Structs(items(0, 100, 1)))
		spec := f.snapshot().Spec()
		spec.Buckets = 8
		f.is(errorOf(table.Create(f.ctx, f.location, spec, f.options())), table.ErrTableExists)
		f.table = f.open()
		f.upsert(table.Structs(items(0, 100, 2)))
		f.wantCount(100)
		equal(f, "groups", f.snapshot().Info().Groups, 4)
	}},
	{"OpenOrCreate refuses other rules", defaults, func(f *fixture) {
		open := func(change func(*table.Spec)) (*table.Table, error) {
			spec := plainSpec()
			change(&spec)
			return table.OpenOrCreate(f.ctx, f.location, spec, f.options())
		}
		f.table = f.keep(open(groupsOf(1000)))
		f.write("k@1")
		f.table = f.keep(open(partitioned))
		f.want("k@1")
		for _, change := range []func(*table.Spec){
			func(s *table.Spec) { s.Key = []string{"id", "p"} },
			func(s *table.Spec) { s.OrderBy = "" },
			func(s *table.Spec) { s.ColumnGroups = []table.ColumnGroup{{OrderBy: "a"}} },
			func(s *table.Spec) { partitioned(s); s.KeyScope = table.PartitionScope },
		} {
			f.refused(errorOf(open(change)), "", 0)
		}
	}},
	{"widening leaves other partitions readable", everywhere, func(f *fixture) {
		f.create(partitioned, withColumns("n:int32", "d:decimal(5,2)"))
		f.write("k@1 p=x n=-7 d=-1.25; j@1 p=y n=8 d=2.5")
		f.transact(func(tx *table.Tx) error {
			return tx.Alter(f.ctx, table.WidenColumn("n", arrow.PrimitiveTypes.Int64), table.WidenColumn("d", &arrow.Decimal128Type{Precision: 30, Scale: 2}))
		})
		f.write("j@2 p=y n=8000000000 d=123456789.5")
		f.want("k@1 p=x n=-7 d=-1.25", "j@2 p=y n=8000000000 d=123456789.5")
		f.same(f.lines(f.snapshot().Scan(f.ctx, &table.ScanOptions{Columns: []string{"id"}, Where: table.And(table.Lt("n", 0), table.Lt("d", 0))})), "k")
	}},
	{"column groups win alone", everywhere, func(f *fixture) {
		f.create(withColumns("seen:int64"), func(s *table.Spec) { s.ColumnGroups = []table.ColumnGroup{{OrderBy: "seen", Columns: []string{"b"}}} })
		f.write("k b=1 seen=5")
		f.want("k b=1 seen=5")
		f.write("k@3 a=1 b=2 seen=4")
		f.want("k@3 a=1 b=1 seen=5")
		f.write("delete k@4", "k b=3 seen=9")
		f.want()
		f.write("k@4 a=2 b=4 seen=4")
		f.want("k@4 a=2 seen=5")
	}},
	{"dropping a column changes no other", everywhere, func(f *fixture) {
		f.create(withColumns("at:date"), func(s *table.Spec) {
			s.OrderBy, s.ColumnGroups = "", []table.ColumnGroup{{OrderBy: "version"}}
			s.PartitionBy, s.KeyScope = []table.Partitioning{{Column: "at", Unit: table.Year}}, table.PartitionScope
		})
		// Only column a makes the second put carry the main group, and so its date.
		f.write("k b=1 at=2024-01-01", "k a=1 at=2024-02-02")
		f.transact(func(tx *table.Tx) error { return tx.Alter(f.ctx, table.DropColumn("a")) })
		f.want("k b=1 at=2024-02-02")
	}},
	{"a purge lets late puts in", everywhere, func(f *fixture) {
		f.create()
		f.write("delete k@5; delete j@6")
		f.transact(func(tx *table.Tx) error { return tx.Purge(f.ctx, 6) })
		f.write("k@1; j@1")
		f.want("k@1")
	}},
}

func nullKeyPart(f *fixture) {
	f.create(func(s *table.Spec) { s.Key = []string{"id", "p"} })
	type loose struct {
		ID      string
		P       *string
		Version int64
	}
	stream := f.table.NewStream(f.ctx, nil)
	for _, rows := range []func() array.RecordReader{
		func() array.RecordReader { return f.script("delete j@1 p=x; delete k@1 p=null") },
		func() array.RecordReader { return f.script("delete j@1 p=x; delete k@1") },
		func() array.RecordReader { return table.Structs([]loose{{"j", new("x"), 1}, {"k", nil, 1}}) },
	} {
		f.refused(errorOf(f.table.Upsert(f.ctx, rows(), nil)), "p", 2)
		f.refused(errorOf(f.table.Upsert(f.ctx, rows(), &table.WriteOptions{Replace: true, Evolve: true})), "p", 2)
		f.refused(errorOf(f.table.Delete(f.ctx, rows(), nil)), "p", 2)
		f.refused(errorOf(stream.Write(f.ctx, rows(), nil)), "p", 2)
		f.refused(errorOf(f.table.Transact(f.ctx, func(tx *table.Tx) error { return tx.Overwrite(f.ctx, table.Filter{}, rows(), nil) })), "p", 2)
	}
	check(f, stream.Close(f.ctx))
	equal(f, "newest commit", f.snapshot().Number(), 0)
}
