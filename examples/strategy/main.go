// Strategy plugs in a compaction strategy of its own, on a partitioned table
// with the bucket index: a partition that dashboards read is kept fully
// compacted, and the others are left to the default.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/table"
)

// Reading is a row.
type Reading struct {
	City   string
	Sensor int64
	Value  float64
}

// hotPartition implements compaction.Strategy.
type hotPartition string

func (hot hotPartition) Choose(slices []compaction.Slice) (choices []compaction.Choice) {
	for _, s := range slices {
		if s.Partition == string(hot) {
			choices = append(choices, compaction.Choice{Slice: s, Action: compaction.Full})
		}
	}
	return choices
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "readings")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	schema, err := table.SchemaOf[Reading]()
	if err != nil {
		return err
	}
	t, err := table.Create(ctx, dir, table.Spec{
		Schema: schema, Key: []string{"sensor"}, KeyScope: table.PartitionScope,
		PartitionBy: []table.Partitioning{{Column: "city"}},
		Index:       table.BucketIndex, Buckets: 1,
	}, &table.Options{
		Strategy:    compaction.Any(hotPartition("city=Oslo"), compaction.Default()),
		Maintenance: table.Inline,
	})
	if err != nil {
		return err
	}
	defer t.Close(ctx)

	for value := range 3 {
		rows := []Reading{{"Oslo", 1, float64(value)}, {"Lima", 1, float64(value)}}
		if _, err := t.Upsert(ctx, table.Structs(rows), nil); err != nil {
			return err
		}
	}
	snap, err := t.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	for _, city := range []string{"Oslo", "Lima"} {
		bases := &table.ScanOptions{Where: table.Eq("city", city), ReadOptimized: true}
		for r, err := range table.Scan[Reading](ctx, snap, bases) {
			if err != nil {
				return err
			}
			fmt.Println("the base file of", r.City, "has value", r.Value)
		}
	}
	return nil
}
