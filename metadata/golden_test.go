package metadata

import (
	"bytes"
	"encoding/hex"
	"flag"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/tarn-table/tarn/timeline"
)

var update = flag.Bool("update", false, "write golden files that are missing")

func listOf(texts ...string) (list Keys) {
	for _, text := range texts {
		list.Append([]byte(text))
	}
	return list
}

func TestGoldenEntries(t *testing.T) {
	for _, c := range []struct {
		keys   Keys
		groups []timeline.GroupID
		want   string
	}{
		{
			listOf(string(intKey(1<<63+5)), string(intKey(1<<63+6)), string(intKey(1<<63+10))), []timeline.GroupID{7, 7, 7},
			"01 03 00 | 00 01 0200 07000000 | 08 0500000000000080 0200 0c",
		},
		{
			listOf("id0123-abcd", "id9876-ffff"), []timeline.GroupID{7, 0},
			"02 02 026964 | 01 02 07000000 00000000 02 | 61 09303030302d30303030 01230abcd0 98760ffff0",
		},
		{
			listOf("ka", "kab", "kb"), []timeline.GroupID{7, 7, 7},
			"03 03 016b | 00 01 0200 07000000 | 00000000 000161 010162 000162",
		},
	} {
		got := hex.EncodeToString(new(entryEncoder).append(nil, c.keys, c.groups))
		if want := strings.NewReplacer(" ", "", "|", "").Replace(c.want); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// golden puts a file that an earlier version wrote in the place of a fresh one.
func golden(t *testing.T, store *watchedStore, name string, fresh *timeline.Run) *timeline.Run {
	table, path := fresh.Tables[0], "testdata/"+name
	if _, err := os.Stat(path); err != nil && *update {
		if err := os.WriteFile(path, store.Bytes(table.Path), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	data := must(os.ReadFile(path))
	table.Path, table.Size, table.CRC = name, int64(len(data)), crc32.Checksum(data, castagnoli)
	store.Set(name, data)
	return &timeline.Run{Tables: []timeline.SSTable{table}}
}

func TestGoldenFilesStayReadable(t *testing.T) {
	store := newStore(false)
	tables := New(store, 0, 1)
	var list Keys
	var groups []timeline.GroupID
	model := map[string]string{}
	for i := range uint64(1500) {
		mixed := i * 0x9E3779B97F4A7C15
		switch {
		case i < 256:
			list.Append(intKey(i<<40 + mixed>>30))
		case i < 900:
			list.Append(fmt.Appendf(nil, "h%04x-%016x", i*40, mixed))
		default:
			list.Append(fmt.Appendf(nil, "text/%04d/%d", i, mixed>>(i%60)))
			model[string(list.At(int(i)))] = fmt.Sprint(mixed)
		}
		groups = append(groups, timeline.GroupID(i/100+i/1000*(i%3)))
	}
	locations := golden(t, store, "locations.sst", must(tables.WriteLocations(t.Context(), list, groups, store.newPath)))
	merged := must(tables.MergeLocations(t.Context(), []*timeline.Run{locations}, nil, store.newPath))
	for _, run := range []*timeline.Run{locations, merged} {
		if !slices.Equal(locate(t, tables, []*timeline.Run{{}, run}, list), groups) {
			t.Error("the locations differ")
		}
	}
	facts := golden(t, store, "facts.sst", must(tables.WriteFacts(t.Context(), factsOf(model), store.newPath)))
	if !slices.Equal(must(collect(tables.Facts(t.Context(), facts, nil, nil))), must(collect(factsOf(model)))) {
		t.Error("the facts differ")
	}
}

func TestPebbleReadsOurFiles(t *testing.T) {
	store, model := newStore(false), map[string]string{}
	for i := range 3000 {
		model[fmt.Sprint("key", i)] = fmt.Sprint("value", i)
	}
	run := must(New(store, 0, 1).WriteFacts(t.Context(), factsOf(model), store.newPath))
	object := &objstorage.MemObj{}
	if err := object.Write(store.Bytes(run.Tables[0].Path)); err != nil {
		t.Fatal(err)
	}
	reader := must(sstable.NewReader(t.Context(), object, sstable.ReaderOptions{}))
	defer reader.Close()
	entries := must(reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles))
	defer entries.Close()
	for key, want := range model {
		tagged := []byte("f" + key)
		if entry := entries.SeekGE(tagged, 0); entry == nil || !bytes.Equal(entry.K.UserKey, tagged) || string(entry.InPlaceValue()) != want {
			t.Fatalf("pebble does not find %q", key)
		}
	}
}
