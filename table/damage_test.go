package table_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path"
	"regexp"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
	"github.com/tarn-table/tarn/timeline"
)

var damageFlips = flag.Int("damage.flips", 4, "bits to flip in each file, one at a time")

// allocatedBy returns how many bytes the process allocates during a call.
func allocatedBy(work func()) uint64 {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(samples[:1])
	work()
	metrics.Read(samples[1:])
	return samples[1].Value.Uint64() - samples[0].Value.Uint64()
}

// eachDamage passes try copies of a store in which one file is lost, cut or has a bit flipped.
func eachDamage(t *testing.T, sound *storagetest.Memory, name string, flips int, try func(*storagetest.Memory, string)) {
	data := sound.Bytes(name)
	random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(name))), 0))
	with := func(data []byte, how string, at int) {
		store := sound.Clone()
		store.Set(name, data)
		try(store, fmt.Sprintf("%s %s %d of %d", name, how, at, len(sound.Bytes(name))))
	}
	lost := sound.Clone()
	if err := lost.Delete(t.Context(), name); err != nil {
		t.Fatal(err)
	}
	try(lost, name+" lost")
	for _, at := range []int{random.IntN(len(data)), 0, len(data) - 1}[:min(flips, 3)] {
		with(data[:at], "cut at byte", at)
	}
	for i := range flips {
		flipped, at := bytes.Clone(data), (i*len(data)+random.IntN(len(data)))/flips
		flipped[at] ^= 1 << random.IntN(8)
		with(flipped, "flipped in byte", at)
	}
}

func namesFile(err error, name string) bool {
	corrupt, ok := errors.AsType[*table.CorruptError](err)
	return ok && corrupt.File == name && strings.Contains(err.Error(), name)
}

func TestDamageGivesTheRightAnswerOrNamesTheFile(t *testing.T) {
	// A write and a compaction come last, so that what they make of a damaged file is read too.
	probes := append(slices.Clone(readProbes), upsertProbe, compactProbe("compact", table.CompactOptions{}))
	sound, ctx := newSpecimen(t), t.Context()
	reference := openSerial(t, sound.Clone())
	defer reference.Close(ctx)
	want := make([]string, len(probes)+1)
	for i, p := range append(probes, readProbes[0]) {
		var err error
		if want[i], err = p.run(ctx, reference); err != nil {
			t.Fatal(p.name, err)
		}
	}
	for _, name := range sound.Names() {
		eachDamage(t, sound, name, max(*damageFlips/stride(4), 1), func(store *storagetest.Memory, what string) {
			allocated := allocatedBy(func() {
				tbl, err := table.Open(ctx, "specimen", serialOn(store, 2))
				if err != nil {
					if !namesFile(err, name) {
						t.Errorf("%s: open: %v", what, err)
					}
					return
				}
				defer tbl.Close(ctx)
				failed := map[string]bool{}
				for i, p := range append(probes, readProbes[0]) {
					got, err := p.run(ctx, tbl)
					if err != nil && !namesFile(err, name) {
						t.Errorf("%s: %s: %v", what, p.name, err)
					} else if err == nil && got != want[i] && (i < len(probes) || !failed["upsert"]) {
						t.Errorf("%s: %s gives\n%s\nwant\n%s", what, p.name, got, want[i])
					}
					failed[p.name] = failed[p.name] || err != nil
				}
				if !failed["verify"] && (failed["scan"] || failed["get"] || failed["upsert"] || failed["compact"]) {
					t.Errorf("%s: Verify passes, but not all of %v", what, failed)
				}
			})
			if allocated > 64<<20 {
				t.Errorf("%s: %d bytes were allocated", what, allocated)
			}
		})
	}
}

func TestReindexRepairsIndexAndStatistics(t *testing.T) {
	ctx := t.Context()
	for _, index := range []string{table.RecordIndex, table.BloomIndex} {
		sound := newSpecimen(t)
		tbl := openSerial(t, sound)
		if index == table.BloomIndex {
			if _, err := tbl.Reindex(ctx, index); err != nil {
				t.Fatal(err)
			}
		}
		if err := errors.Join(errorOf(tbl.Unpin(ctx, "bloom")), errorOf(tbl.Clean(ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}})), tbl.Close(ctx)); err != nil {
			t.Fatal(err)
		}
		want, repaired := mustVerifiedText(t, sound), 0
		for _, name := range sound.Names() {
			if path.Dir(name) != timeline.MetadataFolder {
				continue
			}
			eachDamage(t, sound, name, 2, func(store *storagetest.Memory, what string) {
				if _, err := verifiedText(ctx, store); !namesFile(err, name) {
					t.Errorf("%s: Verify gives %v", what, err)
				}
				tbl := openSerial(t, store)
				if err := errors.Join(errorOf(tbl.Reindex(ctx, "")), tbl.Close(ctx)); err != nil {
					t.Fatalf("%s: %v", what, err)
				}
				if got, err := verifiedText(ctx, store); err != nil || got != want {
					t.Errorf("%s: after Reindex: %v\n%s", what, err, got)
				}
				repaired++
			})
		}
		if repaired == 0 {
			t.Errorf("the %s index has no files", index)
		}
	}
}

var tablePath = regexp.MustCompile(`"(_tarn|data)/[^"]+"`)

// eachEscape passes try copies of some JSON in which one path leads outside the table.
func eachEscape(text []byte, try func([]byte)) {
	escapes := []string{`"../outside"`, `"/outside"`, `"data/../../outside"`, `"..\\outside"`}
	for i, at := range tablePath.FindAllIndex(text, -1) {
		try(slices.Concat(text[:at[0]], []byte(escapes[i%len(escapes)]), text[at[1]:]))
	}
}

func TestAPathInTheTimelineCannotLeadOutside(t *testing.T) {
	sound, ctx, refused := newSpecimen(t), t.Context(), 0
	if err := sound.Delete(ctx, "_tarn/hint"); err != nil { // it has sound copies of the commits
		t.Fatal(err)
	}
	for _, name := range sound.Names() {
		if !slices.Contains([]string{".commit", ".checkpoint", ".manifest"}, path.Ext(name)) {
			continue
		}
		line, _, _ := bytes.Cut(sound.Bytes(name), []byte("\n"))
		eachEscape(line, func(forged []byte) {
			store := sound.Clone()
			store.Set(name, fmt.Appendf(forged, "\n%08x\n", crc32.Checksum(forged, crc32.MakeTable(crc32.Castagnoli))))
			watched := storagetest.Intercept(store, func(call storagetest.Call) error {
				if strings.Contains(call.Name, "outside") {
					t.Errorf("%s led to %s", name, call)
				}
				return nil
			})
			tbl, err := table.Open(ctx, "specimen", serialOn(watched, 2))
			if err == nil {
				err = errors.Join(errorOf(readProbes[0].run(ctx, tbl)), errorOf(tbl.Clean(ctx, &table.CleanOptions{Retain: table.Retention{Commits: 1}})), tbl.Close(ctx))
			}
			if errors.As(err, new(*table.CorruptError)) {
				refused++
			} else if err != nil {
				t.Errorf("%s: %v", name, err)
			}
		})
	}
	if refused == 0 {
		t.Error("no forged path was refused")
	}
}

func TestAPathInAScanTaskCannotLeadOutside(t *testing.T) {
	ctx := t.Context()
	tbl := openSerial(t, newSpecimen(t))
	defer tbl.Close(ctx)
	s, err := tbl.Snapshot(ctx, nil)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := s.PlanScan(ctx, nil)
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(plan.Tasks[0])
	if err != nil || !tablePath.Match(text) {
		t.Fatalf("%v: %s", err, text)
	}
	eachEscape(text, func(forged []byte) {
		var task table.ScanTask
		if err := json.Unmarshal(forged, &task); err == nil {
			if _, err = sortedText(tbl.RunScan(ctx, task)); err == nil || errors.Is(err, storage.ErrNotFound) {
				t.Errorf("%s gives %v", forged, err)
			}
		}
	})
}

func TestAPartitionValueCannotLeadOutside(t *testing.T) {
	store, ctx := newSpecimen(t), t.Context()
	tbl := openSerial(t, store)
	ports := []string{"..", "../../..", "/", `..\..`, "a/b", "", ".", "\x00", strings.Repeat("long/", 200)}
	rows := crates(100, 100+len(ports), 1)
	for i := range rows {
		rows[i].Port = table.Set(ports[i])
	}
	if err := errors.Join(errorOf(tbl.Upsert(ctx, table.Structs(rows), nil)), errorOf(tbl.Compact(ctx, nil)), tbl.Close(ctx)); err != nil {
		t.Fatal(err)
	}
	inside := regexp.MustCompile(`^(_tarn/|data/port=[^/\\\x00]{0,200}/[^/]+$)`)
	for _, name := range store.Names() {
		if !inside.MatchString(name) {
			t.Errorf("a file is named %q", name)
		}
	}
	text := mustVerifiedText(t, store)
	for _, port := range ports {
		if !strings.Contains(text, "| "+port+" |") {
			t.Errorf("no row has port %q", port)
		}
	}
}
