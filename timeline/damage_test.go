package timeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

func TestDamageGivesTheRightStateOrNamesTheFile(t *testing.T) {
	base, tl := counted(t, maxReplay+2)
	repeat(t, tl, 1, countLarge)
	repeat(t, tl, 2, count)
	want, random := text(tl.Known()), rand.New(rand.NewPCG(1, 1))
	for _, hinted := range []bool{true, false} {
		for _, name := range base.Names() {
			data := base.Bytes(name)
			flipped := slices.Clone(data)
			flipped[random.IntN(len(data))] ^= 1 << random.IntN(8)
			for _, damaged := range [][]byte{nil, {}, flipped, data[:random.IntN(len(data))], base.Bytes(commitPath(1))} {
				store := base.Clone()
				if store.Set(name, damaged); damaged == nil {
					expect(t, store.Delete(t.Context(), name), nil)
				}
				if !hinted {
					expect(t, store.Delete(t.Context(), hintPath), nil)
				}
				// Nothing at all tells of a lost newest commit once the hint is lost too.
				if !hinted && damaged == nil && name == commitPath(tl.Known().Number) {
					continue
				}
				if got, err := Open(t.Context(), store, unique); err != nil && name != hintPath {
					expectCorrupt(t, err, name)
				} else if err != nil || text(got.Known()) != want {
					t.Fatalf("damage to %s gave a wrong state (%v)", name, err)
				}
			}
		}
	}
}

func TestEveryFlipAndCutOfAFrameIsCaught(t *testing.T) {
	store, _ := counted(t, 1)
	framed := store.Bytes(commitPath(1))
	for bit := range 8 * len(framed) {
		flipped := slices.Clone(framed)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, damaged := range [][]byte{flipped, framed[:bit/8]} {
			_, err := parseRecord("file", damaged)
			expectCorrupt(t, err, "file")
		}
	}
}

// reframe gives text a right checksum.
func reframe(line []byte) []byte { return slices.Concat(line, checksumLine(line)) }

func lineOf(framed []byte) []byte {
	line, _, _ := bytes.Cut(framed, []byte("\n"))
	return line
}

// forge rewrites part of a file as a faulty writer would, checksum and all.
func forge(t *testing.T, store *storagetest.Memory, name, old, forged string) *storagetest.Memory {
	t.Helper()
	line := string(lineOf(store.Bytes(name)))
	if !strings.Contains(line, old) {
		t.Fatalf("%s has no %s", name, old)
	}
	store = store.Clone()
	store.Set(name, reframe([]byte(strings.Replace(line, old, forged, 1))))
	expect(t, store.Delete(t.Context(), hintPath), nil)
	return store
}

func TestANewerFormatIsRefused(t *testing.T) {
	store, _ := counted(t, 2)
	for _, newer := range []string{`"format":2`, `"format":2,"table":{"of":"another shape"}`} {
		_, err := Open(t.Context(), forge(t, store, commitPath(2), `"format":1`, newer), unique)
		expect(t, err, ErrNewerFormat)
	}
}

// everyKindOfFile returns a table with paths in a checkpoint, a manifest and
// its last commit, and the names of those three.
func everyKindOfFile(t testing.TB) (store *storagetest.Memory, checkpoint, manifest, commit string) {
	store, tl := counted(t, maxReplay-2)
	for id, change := range []func(*State){count, countLarge, count} {
		draft, id := tl.Known().Draft(), GroupID(id+1)
		change(draft)
		draft.PutGroup(&Group{ID: id, Base: &File{Path: "a-base"}})
		draft.Logs = append(draft.Logs, &Log{&File{Path: "log"}, Spans{{Group: id, Rows: 1}}})
		draft.Index = append(draft.Index, &Run{[]SSTable{{Path: "run"}}})
		_, _, err := tl.Append(t.Context(), tl.Known(), draft, newCommit(), Change{Written: []*File{{Path: "a-load"}}})
		expect(t, err, nil)
	}
	return store, namesEnding(store, ".checkpoint")[0], namesEnding(store, ".manifest")[0], commitPath(tl.Known().Number)
}

func TestAPathCannotLeadOutsideTheTable(t *testing.T) {
	store, checkpoint, manifest, commit := everyKindOfFile(t)
	for file, paths := range map[string][]string{
		checkpoint:            {"a-base", "log", "run"},
		manifest:              {"a-base", "log", "run", "a-load"},
		commit:                {"a-base", "log", "run", "a-load", checkpoint},
		commitPath(maxReplay): {manifest},
	} {
		for _, path := range paths {
			for _, outside := range []string{`"../x"`, `"/etc/x"`, `"a/../../x"`, `"..\\x"`, `"."`, `""`, `"s3://lake/x"`} {
				_, err := Open(t.Context(), forge(t, store, file, `"`+path+`"`, outside), unique)
				expectCorrupt(t, err, file)
			}
		}
	}
}

func TestAppendRefusesAPathThatReadersWould(t *testing.T) {
	store, tl := counted(t, 0)
	_, err := try(t, tl, func(s *State) { s.Index = []*Run{{[]SSTable{{Path: "../x"}}}} })
	if outcomeOf(err) != failed || open(t, store).Known().Number != 0 {
		t.Errorf("got %v", err)
	}
}

func TestImpossibleContentIsDamage(t *testing.T) {
	store, checkpoint, manifest, commit := everyKindOfFile(t)
	for _, c := range []struct{ file, old, forged string }{
		{commit, `"format":1`, `"format":0`},
		{commit, `"number":31`, `"number":33`},
		{commit, `"number":31`, `"number":9223372036854775807`},
		{commit, `"change":`, `"manifest":"both","change":`},
		{commit, `"at":2`, `"at":9`},
		{commit, `"insert":[`, `"drop":[-1],"insert":[`},
		{commit, `"insert":[`, `"insert":[{"at":0},`},
		{commit, `"id":3`, `"id":1`},
		{commit, `"spans":"`, `"spans":"AAAAAAAA`},
		{manifest, `"written":[`, `"written":[null,`},
		{checkpoint, `"number":31`, `"number":30`},
		{checkpoint, `"key":[1]`, `"key":[2]`},
		{checkpoint, `"config":`, `"other":`},
		{checkpoint, `"logs":[`, `"logs":[{},`},
		{checkpoint, `"used":"`, `"used":"AAAA`},
	} {
		_, err := Open(t.Context(), forge(t, store, c.file, c.old, c.forged), unique)
		expectCorrupt(t, err, c.file)
	}
}

// FuzzOpen gives each kind of file any content with a right checksum.
func FuzzOpen(f *testing.F) {
	base, checkpoint, manifest, commit := everyKindOfFile(f)
	// A short manifest keeps the fuzzer quick.
	base.Set(manifest, reframe(bytes.ReplaceAll(lineOf(base.Bytes(manifest)), []byte("xx"), nil)))
	files := []string{checkpoint, manifest, commit, commitPath(0), hintPath}
	for i, name := range files {
		f.Add(uint8(i), lineOf(base.Bytes(name)))
	}
	f.Fuzz(func(t *testing.T, file uint8, line []byte) {
		store := base.Clone()
		store.Set(files[int(file)%len(files)], reframe(line))
		tl, err := Open(t.Context(), store, unique)
		if err == nil {
			tl.Known().MaxOrder()
			repeat(t, tl, 1, count)
			_, err = tl.At(t.Context(), 0)
		}
		if err != nil && !errors.As(err, new(*failure.Corrupt)) && !errors.Is(err, ErrNewerFormat) && !errors.Is(err, ErrExpired) {
			t.Fatalf("untyped error: %v", err)
		}
	})
}

// FuzzPacked reaches the binary parsers, which base64 hides from FuzzOpen.
func FuzzPacked(f *testing.F) {
	f.Add([]byte{1, 0, 5, 2, 0x80, 1, 7, 5, 0})
	f.Add(must(IDSet{}.with([]insertion[Group]{{Item: &Group{ID: 7}}, {Item: &Group{ID: 1 << 30}}}).bits.ToBytes()))
	f.Fuzz(func(t *testing.T, packed []byte) {
		var spans, again Spans
		if spans.UnmarshalJSON(must(json.Marshal(packed))) == nil {
			if expect(t, again.UnmarshalJSON(must(spans.MarshalJSON())), nil); !slices.Equal(spans, again) {
				t.Fatalf("%v became %v", spans, again)
			}
		}
		var used IDSet
		if used.UnmarshalJSON(must(json.Marshal(packed))) == nil && !used.with([]insertion[Group]{{Item: &Group{ID: 8}}}).Contains(8) {
			t.Fatal("the set lost an id")
		}
	})
}
