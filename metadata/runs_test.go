package metadata

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/timeline"
)

func TestJoin(t *testing.T) {
	// A run is its files' first and last keys, and "-" is nil.
	for input, want := range map[string]string{
		"-":             "",
		"ef - ab cd":    "abcdef",
		"ab bc":         "ab bc",
		"az bc de cd":   "az bcde cd",
		"abyz cd ef gx": "abcdefgxyz",
	} {
		var runs []*timeline.Run
		for text := range strings.FieldsSeq(input) {
			var run *timeline.Run
			if text != "-" {
				run = &timeline.Run{}
			}
			for ; len(text) > 1; text = text[2:] {
				run.Tables = append(run.Tables, timeline.SSTable{First: []byte(text[:1]), Last: []byte(text[1:2])})
			}
			runs = append(runs, run)
		}
		got := ""
		for _, run := range Join(runs) {
			got += " "
			for _, table := range run.Tables {
				got += string(table.First) + string(table.Last)
			}
		}
		if strings.TrimSpace(got) != want {
			t.Errorf("%q: got %q, want %q", input, got, want)
		}
	}
}

func TestDueKeepsRunsFewAndRewritesLittle(t *testing.T) {
	const commits = 10_000
	r := rand.New(rand.NewPCG(1, 6))
	sized := func(size int64) *timeline.Run { return &timeline.Run{Tables: []timeline.SSTable{{Size: size}}} }
	for name, c := range map[string]struct {
		size     func() int64
		rewrites int64
	}{
		"one row": {func() int64 { return 40 }, 80},
		"equal":   {func() int64 { return 400 << 10 }, 7},
		"mixed":   {func() int64 { return 1 << r.IntN(28) }, 7},
	} {
		var runs []*timeline.Run
		var written, rewritten int64
		merges, most := 0, 0
		for range commits {
			runs = append(runs, sized(c.size()))
			written, most = written+runs[len(runs)-1].Size(), max(most, len(runs))
			if n := Due(runs); n < len(runs) {
				var size int64
				for _, run := range runs[n:] {
					size += run.Size()
				}
				runs, merges, rewritten = append(runs[:n], sized(size)), merges+1, rewritten+size
			}
		}
		t.Logf("%s: at most %d runs, %d merges, each byte rewritten %.1f times", name, most, merges, float64(rewritten)/float64(written))
		if most > 28 || merges > commits/7 || rewritten > c.rewrites*written {
			t.Errorf("%s: too many runs, merges or bytes", name)
		}
	}
}
