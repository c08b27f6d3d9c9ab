package metadata

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"sort"

	"github.com/tarn-table/tarn/timeline"
)

// Fact is one entry of a general sorted run.
type Fact struct{ Key, Value []byte }

// WriteFacts writes facts with strictly ascending keys as a run, which is nil
// if there are none. It keeps no fact after asking for the next.
func (t *Tables) WriteFacts(ctx context.Context, facts iter.Seq2[Fact, error], newPath func() string) (*timeline.Run, error) {
	w := runWriter{tables: t, tag: factTag, newPath: newPath}
	defer w.abort()
	for fact, err := range facts {
		if err == nil {
			err = w.addFact(ctx, fact)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := w.endFile(ctx); err != nil {
		return nil, err
	}
	return w.run(), nil
}

func (w *runWriter) addFact(ctx context.Context, fact Fact) error {
	if w.table.Entries > 0 && bytes.Compare(fact.Key, w.table.Last) <= 0 {
		return errOrder
	}
	if err := w.add(ctx, fact.Key, fact.Value, fact.Key, fact.Key, 1); err != nil || !w.full() {
		return err
	}
	return w.endFile(ctx)
}

// Facts yields the facts of a run with keys from from up to but excluding to,
// where nil is no bound. A fact must not be changed, and is valid until the
// next one. A nil run has no facts.
func (t *Tables) Facts(ctx context.Context, run *timeline.Run, from, to []byte) iter.Seq2[Fact, error] {
	return func(yield func(Fact, error) bool) {
		if run == nil {
			return
		}
		past := func(key []byte) bool { return to != nil && bytes.Compare(key, to) >= 0 }
		files := tablesFrom(run.Tables, from)
		files = files[:sort.Search(len(files), func(i int) bool { return past(files[i].First) })]
		c := cursor{tables: t, tag: factTag, files: files, from: from, to: to}
		defer c.blocks.close()
		for {
			ok, err := c.advance(ctx)
			if err != nil {
				yield(Fact{}, err)
			}
			if !ok {
				return
			}
			for i, value := range c.values {
				if !yield(Fact{slices.Clip(c.keys.At(i)), slices.Clip(value)}, nil) {
					return
				}
			}
		}
	}
}

// MergeFacts writes one run, of new files only, with the newest fact for each
// key that keep accepts, or for every key if keep is nil. Runs are oldest first.
// The result is nil if no fact is left.
func (t *Tables) MergeFacts(ctx context.Context, runs []*timeline.Run, keep func(key []byte) bool, newPath func() string) (*timeline.Run, error) {
	files := make([][]timeline.SSTable, len(runs))
	for i, run := range runs {
		if run != nil {
			files[i] = run.Tables
		}
	}
	w := runWriter{tables: t, tag: factTag, newPath: newPath}
	defer w.abort()
	err := t.merge(ctx, factTag, files, func(b *batch, from, to int) (err error) {
		for i := from; i < to && err == nil; i++ {
			if key := b.keys.At(i); keep == nil || keep(key) {
				err = w.addFact(ctx, Fact{key, b.values[i]})
			}
		}
		return err
	})
	if err == nil {
		err = w.endFile(ctx)
	}
	if err != nil {
		return nil, err
	}
	return w.run(), nil
}
