package iceberg_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/contrib/iceberg"
	"github.com/tarn-table/tarn/internal/model"
	"github.com/tarn-table/tarn/table"
)

func TestEnginesReadAHistory(t *testing.T) {
	for _, version := range []int{2, 3} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			onEachStore(t, func(t *testing.T, location string) { readAHistory(newParcels(t, location), version) })
		})
	}
}

func readAHistory(f *fixture, version int) {
	t, ctx := f.t, f.ctx
	p := f.publisher(iceberg.Options{FormatVersion: version})
	remote := strings.HasPrefix(f.location, "s3:")
	var narrow iceberg.Publication
	for _, step := range []struct {
		name string
		do   func()
	}{
		{"load", func() {}},
		{"update and insert", func() { f.put(80, 100, 1) }},
		{"update again", func() { f.put(10, 85, 2) }},
		{"move", func() { f.put(25, 35, 3) }},
		{"delete", func() { must(f.table.Delete(ctx, table.Structs(parcels(0, 28, 4)), nil))(t) }},
		{"compact and clean", func() { f.scrape(); f.put(40, 50, 5) }},
		{"evolve", func() {
			narrow = f.publish(p)
			f.alter(table.WidenColumn("weight", arrow.PrimitiveTypes.Int64), table.AddColumn("note", arrow.BinaryTypes.String),
				table.MoveColumn("weight", ""), table.RenameColumn("city", "to town"))
			f.change(func(tx *table.Tx) error {
				return tx.UpdateWhere(ctx, table.Ge("id", 88), map[string]any{"weight": 1 << 40, "note": "heavy"})
			})
		}},
		{"reuse a name", func() { f.alter(table.DropColumn("note"), table.AddColumn("note", arrow.PrimitiveTypes.Int32)) }},
		{"repartition", func() { must(f.table.Repartition(ctx, []table.Partitioning{{Column: "at", Unit: table.Day}}))(t) }},
		{"drop the old partition column", func() { f.alter(table.DropColumn("to town")) }},
		{"restore", func() { must(f.table.Restore(ctx, narrow.Commit))(t) }},
		{"truncate", func() { f.change(func(tx *table.Tx) error { return tx.Truncate(ctx) }) }},
		{"fill again", func() { f.put(0, 40, 6); f.scrape() }},
	} {
		step.do()
		published := f.publish(p)
		if !remote && slices.Contains([]string{"evolve", "drop the old partition column", "restore"}, step.name) {
			f.probe(published)
		} else {
			f.verify(published)
		}
		if t.Failed() || published.Skipped {
			t.Fatalf("after %q: %+v", step.name, published)
		}
	}
	if !remote {
		f.compare(request{Metadata: f.publish(p).Metadata, Snapshot: narrow.SnapshotID, Expected: f.rowsAt(narrow.Commit)})
	}
}

// misread matches the types that an engine gets wrong, even in an omitted column.
// PyIceberg gives an empty list or map of structs for a null one.
var misread = map[string]*regexp.Regexp{
	"spark":     regexp.MustCompile(`uint|time\((ms|ns)`),
	"pyiceberg": regexp.MustCompile(`time\((ms|ns)|(list<|,)struct<`),
}

// spareEngines notes the engines that cannot read the table's files from now on.
func (f *fixture) spareEngines() {
	for _, field := range f.head().Schema().Fields() {
		for engine, types := range misread {
			if types.MatchString(table.FormatType(field.Type)) {
				f.unfit = append(f.unfit, engine)
			}
		}
	}
}

func TestEnginesReadRandomHistories(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := model.NewGenerator(seed)
			h := model.NewHistory(g.Table())
			place := onDisk
			if seed%4 == 3 {
				place = onS3
			}
			f := newFixture(t, place(t), h.Latest().Spec())
			for round := range 4 {
				for range 5 {
					op := g.Op(h.Latest())
					f.spareEngines()
					commit, err := op.Run(f.ctx, f.table)
					f.spareEngines()
					if err == nil {
						h.Record(commit, op)
					} else if !model.Refusal(err) {
						t.Fatalf("%v: %v", op, err)
					}
				}
				var kept, omitted []string
				for _, field := range f.head().Schema().Fields() {
					kind := table.FormatType(field.Type)
					if slices.ContainsFunc([]string{"uint", "(ms", "(ns"}, func(s string) bool { return strings.Contains(kind, s) }) {
						omitted = append(omitted, field.Name)
					} else {
						kept = append(kept, field.Name)
					}
				}
				// Odd seeds upgrade half way.
				opts := iceberg.Options{FormatVersion: 2 + int(seed%2)*(round/2), Omit: omitted, Retain: keepNone}
				published := f.publish(f.publisher(opts))
				must(f.table.Clean(f.ctx, &table.CleanOptions{Retain: keepNone}))(t)
				f.compare(request{Metadata: published.Metadata, Expected: f.rowsAt(published.Commit, kept...)})
			}
		})
	}
}

func TestEnginesReadBasesOfManyPages(t *testing.T) {
	for _, version := range []int{2, 3} {
		f := newParcels(t, onDisk(t))
		f.put(0, 30_000, 1)
		f.scrape()
		f.put(5_000, 22_000, 2)
		f.verify(f.publish(f.publisher(iceberg.Options{FormatVersion: version})))
	}
}

func TestPartitionsAndBoundsPrune(t *testing.T) {
	f := newParcels(t, onDisk(t))
	f.scrape()
	published := f.publish(f.publisher(iceberg.Options{}))
	for filter, want := range map[string]int{"id >= 0": 3, "city = 'Oslo'": 1, "weight >= 300": 2, "id > 89": 0, "weight is null": 0} {
		if got := ask(t, request{Engine: "pyiceberg", Metadata: published.Metadata, Plan: filter}); got != (reply{Files: want}) {
			t.Errorf("%s plans %+v, want %d files", filter, got, want)
		}
	}
}
