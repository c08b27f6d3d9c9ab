// Kafka mirrors a topic of JSON waybills into a table, exactly once:
//
//	go run . -brokers localhost:9092 -topic waybills ./waybills
//
// It uses no consumer group. Each partition's offset is stored in the table, in
// the same commit as its rows, so it can be killed at any point, and a second
// copy that overlaps it repeats nothing.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarn-table/tarn/table"
)

// Waybill is both a message and a row. A field that a message lacks keeps its
// stored value.
type Waybill struct {
	ID      string            `json:"id"`
	Version int64             `json:"version"`
	City    table.Opt[string] `json:"city,omitzero"`
	State   table.Opt[string] `json:"state,omitzero"`
}

func main() {
	brokers := flag.String("brokers", "localhost:9092", "seed brokers, separated by commas")
	topic := flag.String("topic", "waybills", "the topic to mirror")
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: kafka [flags] TABLE")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := mirror(ctx, strings.Split(*brokers, ","), *topic, flag.Arg(0)); !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}

func mirror(ctx context.Context, brokers []string, topic, location string) error {
	schema, err := table.SchemaOf[Waybill]()
	if err != nil {
		return err
	}
	t, err := table.OpenOrCreate(ctx, location, table.Spec{Schema: schema, Key: []string{"id"}, OrderBy: "version"}, nil)
	if err != nil {
		return err
	}
	defer t.Close(ctx)
	for {
		// Another copy has been there, so go on from wherever it got to.
		if err := consume(ctx, t, brokers, topic); !errors.As(err, new(*table.PositionError)) {
			return err
		}
	}
}

func source(topic string, partition int32) string { return fmt.Sprintf("%s/%d", topic, partition) }

func consume(ctx context.Context, t *table.Table, brokers []string, topic string) error {
	snap, err := t.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	// A topic that has dropped messages which the table lacks is an error, not a gap.
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	cluster, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	starts, reached := map[int32]kgo.Offset{}, map[int32]table.Opt[int64]{}
	for _, p := range cluster.Topics[0].Partitions {
		starts[p.Partition], reached[p.Partition] = kgo.NewOffset().AtStart(), snap.Source(source(topic, p.Partition)).Offset
		if offset, ok := reached[p.Partition].Get(); ok {
			starts[p.Partition] = kgo.NewOffset().At(offset + 1)
		}
	}
	if len(starts) == 0 {
		return fmt.Errorf("topic %q has no partitions", topic)
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: starts})
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		if err := write(ctx, t, fetches.Records(), reached); err != nil {
			return err
		}
	}
}

// write commits records, and moves reached past them.
func write(ctx context.Context, t *table.Table, records []*kgo.Record, reached map[int32]table.Opt[int64]) error {
	if len(records) == 0 {
		return nil
	}
	rows, last := make([]Waybill, len(records)), map[int32]*kgo.Record{}
	for i, r := range records {
		if err := json.Unmarshal(r.Value, &rows[i]); err != nil {
			return fmt.Errorf("%s at offset %d: %w", source(r.Topic, r.Partition), r.Offset, err)
		}
		last[r.Partition] = r
	}
	var progress []table.Progress
	for partition, r := range last {
		progress = append(progress, table.Progress{Source: source(r.Topic, partition), FromOffset: reached[partition], Offset: table.Set(r.Offset)})
		reached[partition] = table.Set(r.Offset)
	}
	_, err := t.Upsert(ctx, table.Structs(rows), &table.WriteOptions{Progress: progress})
	return err
}
