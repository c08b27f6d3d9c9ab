package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarn-table/tarn/table"
)

// TestMain lets the test start itself as the program, so that it can kill it.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_MIRROR") != "" {
		main()
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// applied returns how many rows the table's commits have taken in.
func applied(ctx context.Context, t *testing.T, dir string) (puts int64) {
	mirrored, err := table.Open(ctx, dir, nil)
	if errors.Is(err, table.ErrNoTable) {
		return 0
	}
	check(t, err)
	defer mirrored.Close(ctx)
	for commit, err := range mirrored.Timeline(ctx, -1) {
		check(t, err)
		puts += commit.Puts
	}
	return puts
}

func TestEachMessageIsAppliedOnceAcrossKills(t *testing.T) {
	const rounds, perRound, keys = 6, 300, 50
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "waybills"))
	check(t, err)
	defer cluster.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("waybills"), kgo.ProducerLinger(0))
	check(t, err)
	defer producer.Close()

	dir, sent := t.TempDir(), int64(0)
	start := func() (kill func()) {
		cmd := exec.Command(os.Args[0], "-brokers", strings.Join(cluster.ListenAddrs(), ","), dir)
		cmd.Env, cmd.Stderr = append(os.Environ(), "RUN_AS_MIRROR=1"), os.Stderr
		check(t, cmd.Start())
		return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	}
	await := func(puts int64) {
		for applied(ctx, t, dir) < puts {
			time.Sleep(5 * time.Millisecond)
		}
	}
	for round := range rounds {
		killOne, killOther := start(), start()
		for i := range perRound {
			id := fmt.Sprintf("SF%d", sent%keys)
			value := fmt.Sprintf(`{"id":%q,"version":%d,"state":"s%d"}`, id, sent, sent)
			check(t, producer.ProduceSync(ctx, kgo.KeyStringRecord(id, value)).FirstErr())
			if sent++; i == perRound/3 {
				await(sent)
			}
		}
		if round == rounds-1 {
			await(sent)
		}
		killOne()
		killOther()
	}

	if got := applied(ctx, t, dir); got != sent {
		t.Errorf("%d messages were applied, of %d", got, sent)
	}
	mirrored, err := table.Open(ctx, dir, nil)
	check(t, err)
	defer mirrored.Close(ctx)
	snap, err := mirrored.Snapshot(ctx, nil)
	check(t, err)
	for version := sent - keys; version < sent; version++ {
		w, _, err := table.Get[Waybill](ctx, snap, fmt.Sprintf("SF%d", version%keys))
		check(t, err)
		if w.Version != version {
			t.Errorf("got %+v, want version %d", w, version)
		}
	}
}
