package index

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/timeline"
)

// Bucket returns the bucket index, which stores and reads nothing: a key's hash
// chooses among the buckets of its partition. Its Locate gives the group where a
// key belongs, whether or not the key exists, and 0 only if that bucket has no
// group yet.
func Bucket() Index { return &bucket{} }

type bucket struct {
	latest atomic.Pointer[bucketLayout]
}

// bucketLayout is a state's groups, sorted by partition and bucket.
type bucketLayout struct {
	// groups is a copy of the state's list, which a draft changes in place.
	groups     []*timeline.Group
	partitions []bucketPartition
}

type bucketPartition struct {
	tuple []byte
	// groups is sorted by bucket, and lacks the buckets that are still empty.
	groups []*timeline.Group
}

func (*bucket) Name() string { return "bucket" }

func (b *bucket) Locate(ctx context.Context, v *View, list Keys, groups []timeline.GroupID) error {
	partitions := b.layout(v.State).partitions
	for i := 0; i < len(groups); {
		// No tuple is a prefix of another, so only the greatest that does not
		// exceed a key can begin it.
		key := list.At(i)
		next := sort.Search(len(partitions), func(p int) bool { return bytes.Compare(partitions[p].tuple, key) > 0 })
		if next > 0 && bytes.HasPrefix(key, partitions[next-1].tuple) {
			p := &partitions[next-1]
			end := i + sort.Search(len(groups)-i, func(n int) bool { return !bytes.HasPrefix(list.At(i+n), p.tuple) })
			for ; i < end; i++ {
				groups[i] = p.locate(list.At(i))
			}
		} else if next < len(partitions) {
			i = list.Search(i+1, partitions[next].tuple)
		} else {
			break
		}
	}
	return ctx.Err()
}

func (p *bucketPartition) locate(key []byte) timeline.GroupID {
	want := keys.Bucket(keys.Hash(key), p.groups[0].Buckets)
	if want < len(p.groups) && p.groups[want].Bucket == want {
		return p.groups[want].ID
	}
	if i, ok := slices.BinarySearchFunc(p.groups, want, func(g *timeline.Group, want int) int { return g.Bucket - want }); ok {
		return p.groups[i].ID
	}
	return 0
}

func (b *bucket) layout(state *timeline.State) *bucketLayout {
	same := func(a, b *timeline.Group) bool {
		return a == b || a.ID == b.ID && a.Bucket == b.Bucket && a.Buckets == b.Buckets && bytes.Equal(a.Partition, b.Partition)
	}
	if l := b.latest.Load(); l != nil && slices.EqualFunc(l.groups, state.Groups, same) {
		return l
	}
	l := &bucketLayout{groups: slices.Clone(state.Groups)}
	rest := slices.DeleteFunc(slices.Clone(state.Groups), func(g *timeline.Group) bool { return g.Buckets == 0 })
	slices.SortFunc(rest, func(a, b *timeline.Group) int {
		return cmp.Or(bytes.Compare(a.Partition, b.Partition), a.Bucket-b.Bucket)
	})
	for len(rest) > 0 {
		n := 1
		for n < len(rest) && bytes.Equal(rest[n].Partition, rest[0].Partition) {
			n++
		}
		l.partitions, rest = append(l.partitions, bucketPartition{rest[0].Partition, rest[:n]}), rest[n:]
	}
	b.latest.Store(l)
	return l
}

func (*bucket) Record(context.Context, *View, Keys, []timeline.GroupID) (*timeline.Run, error) {
	return nil, nil
}

func (*bucket) Merge(context.Context, *View, []*timeline.Run) (*timeline.Run, error) {
	return nil, nil
}
