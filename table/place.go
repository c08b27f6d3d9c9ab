package table

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"path"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/filegroup"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// placer chooses groups for keys that have none. The tasks of a write share one,
// so that they fill the same small groups and agree on the buckets.
type placer struct {
	state  *timeline.State
	layout *ops.Layout
	random func() uint64
	// volumes and clusterBy are as in writeStep.
	volumes   map[string]int64
	clusterBy []int
	// target is the size that new groups should have.
	target int64

	mu     sync.Mutex
	nextID timeline.GroupID
	// partitions is made on first use.
	partitions map[string]*partitionRoom
}

// partitionRoom is where a partition's new keys can go.
type partitionRoom struct {
	// roomy holds the groups that are not full.
	roomy []*room
	// buckets holds the groups of a table with the bucket index, of count in all.
	buckets map[int]*room
	count   int
}

type room struct {
	group *timeline.Group
	bytes int64
	// opened says that this write opened the group, and owner which task did.
	opened bool
	owner  *taskWriter
}

// share is so many rows for a group.
type share struct {
	*room
	rows int
}

// place gives each entering row its group.
func (p *placer) place(r *router, task *taskWriter) (used []share, err error) {
	if len(r.entering) == 0 {
		return nil, nil
	}
	byPartition := r.enteringByPartition()
	rowBytes := r.in.RowBytes()
	for _, partition := range slices.Sorted(maps.Keys(byPartition)) {
		rows := *byPartition[partition]
		var shares []share
		if p.layout.Bucketed {
			shares, err = p.placeByHash(r, partition, rows, task)
		} else if rows, err = p.clustered(r, rows); err == nil {
			shares = p.divide(partition, len(rows), rowBytes, task)
			for _, s := range shares {
				for _, row := range rows[:s.rows] {
					r.groups[row] = s.group.ID
				}
				rows = rows[s.rows:]
			}
		}
		if err != nil {
			return nil, err
		}
		used = append(used, shares...)
	}
	return used, nil
}

func (r *router) enteringByPartition() map[string]*[]int32 {
	last := r.partitionOf(r.Picks[r.entering[0]])
	// An append to the newest partition is common, and needs no look at each row.
	if !slices.ContainsFunc(r.partitions, func(l keys.List) bool { return l.Len() > 0 && (!bytes.Equal(l.At(0), last) || l.RunEnd(0) < l.Len()) }) {
		return map[string]*[]int32{string(last): &r.entering}
	}
	rows := new([]int32)
	byPartition := map[string]*[]int32{string(last): rows}
	for _, row := range r.entering {
		if partition := r.partitionOf(r.Picks[row]); !bytes.Equal(partition, last) {
			if last, rows = partition, byPartition[string(partition)]; rows == nil {
				rows = new([]int32)
				byPartition[string(partition)] = rows
			}
		}
		*rows = append(*rows, row)
	}
	return byPartition
}

// clustered orders rows by the clustering columns, if there are any.
func (p *placer) clustered(r *router, rows []int32) ([]int32, error) {
	if p.clusterBy == nil {
		return rows, nil
	}
	chosen := ops.Selection{Layout: p.layout, Sources: r.Sources, Op: ops.Row}
	for _, row := range rows {
		chosen.Picks = append(chosen.Picks, r.Picks[row])
	}
	b, err := chosen.Batch(p.clusterBy)
	if err != nil {
		return nil, err
	}
	values, err := tuples(b, p.clusterBy)
	order := keys.Sort(values)
	for i, at := range order {
		order[i] = rows[at]
	}
	return order, err
}

func tuples(b *ops.Batch, positions []int) (keys.List, error) {
	columns := make([]arrow.Array, len(positions))
	for i, at := range positions {
		columns[i] = b.Column(at)
	}
	return keys.EncodeTuple(columns)
}

// partition must be called with mu held.
func (p *placer) partition(name string) *partitionRoom {
	if p.partitions == nil {
		p.partitions = map[string]*partitionRoom{}
		for _, s := range filegroup.Slices(p.state) {
			g := s.Group
			if in := p.partition(string(g.Partition)); g.Buckets > 0 {
				in.count = g.Buckets
			} else if size := s.Bytes(); !g.Clustered && size < p.layout.Config.GroupBytes*3/4 {
				in.roomy = append(in.roomy, &room{group: g, bytes: size})
			}
		}
	}
	if p.partitions[name] == nil {
		p.partitions[name] = &partitionRoom{buckets: map[int]*room{}}
	}
	return p.partitions[name]
}

// open must be called with mu held.
func (p *placer) open(partition string, task *taskWriter) *room {
	for p.nextID == 0 || p.state.Used.Contains(p.nextID) || p.state.Group(p.nextID) != nil {
		p.nextID = timeline.GroupID(p.random() % math.MaxInt32)
	}
	g := &timeline.Group{ID: p.nextID, Clustered: p.clusterBy != nil}
	if partition != "" {
		g.Partition = []byte(partition)
	}
	p.nextID++
	return &room{group: g, opened: true, owner: task}
}

// divide fills groups that have room, and then opens ones of equal size.
func (p *placer) divide(partition string, rows int, rowBytes int64, task *taskWriter) (shares []share) {
	p.mu.Lock()
	defer p.mu.Unlock()
	in, target := p.partition(partition), p.target
	give := func(to *room, most int64) {
		if n := int(min(int64(rows), most)); n > 0 {
			shares, rows, to.bytes = append(shares, share{to, n}), rows-n, to.bytes+int64(n)*rowBytes
		}
	}
	// Enough rows for a group of their own are written once, straight to a base,
	// unless that would leave a really small group behind.
	plenty := func() bool { return float64(int64(rows)*rowBytes)*task.scale >= float64(target/2) }
	for _, open := range task.bases {
		if string(open.group.Partition) == partition {
			give(open.room, (target*3/2-open.bytes)/rowBytes)
		}
	}
	for _, to := range in.roomy {
		if to.bytes < target/4 || !plenty() {
			give(to, (target-to.bytes)/rowBytes)
		}
	}
	in.roomy = slices.DeleteFunc(in.roomy, func(r *room) bool { return r.bytes >= target*3/4 })
	shared := !plenty() && p.clusterBy == nil
	for n := max((int64(rows)*rowBytes+target/2)/target, 1); rows > 0; n-- {
		opened := p.open(partition, task)
		if give(opened, (int64(rows)+n-1)/n); shared {
			in.roomy = append(in.roomy, opened)
		}
	}
	return shares
}

func (p *placer) placeByHash(r *router, partition string, rows []int32, task *taskWriter) (shares []share, err error) {
	p.mu.Lock()
	in := p.partition(partition)
	if in.count == 0 {
		in.count, err = p.bucketCount(partition)
	}
	p.mu.Unlock()
	if err != nil {
		return nil, err
	}
	at := make([]int32, in.count) // each bucket's place in shares, plus one
	for _, row := range rows {
		bucket := 0
		if in.count > 1 {
			bucket = keys.Bucket(keys.Hash(r.KeyOf(r.Picks[row])), in.count)
		}
		if at[bucket] == 0 {
			p.mu.Lock()
			if in.buckets[bucket] == nil {
				in.buckets[bucket] = p.open(partition, task)
				in.buckets[bucket].group.Bucket, in.buckets[bucket].group.Buckets = bucket, in.count
			}
			shares = append(shares, share{room: in.buckets[bucket]})
			p.mu.Unlock()
			at[bucket] = int32(len(shares))
		}
		s := &shares[at[bucket]-1]
		r.groups[row] = s.group.ID
		s.rows++
	}
	return shares, nil
}

// bucketCount chooses the count of a partition that has none yet.
func (p *placer) bucketCount(partition string) (int, error) {
	c := p.layout.Config
	name, err := p.layout.PartitionName([]byte(partition))
	for _, rule := range c.BucketRules {
		if matched, _ := path.Match(rule.Pattern, name); matched {
			return rule.Buckets, err
		}
	}
	if c.Buckets > 0 {
		return c.Buckets, err
	}
	return bucketsFor(p.volumes[partition], c), err
}

func bucketsFor(bytes int64, c *timeline.Config) int {
	return int(min(bytes/c.GroupBytes+1, maxBuckets))
}

// bucketOrder sorts a large write by partition and bucket, so that each chunk
// touches few groups. Where the count is not known yet, the hash stands in for
// the bucket, since any count cuts it into ranges.
func bucketOrder(state *timeline.State, c *timeline.Config) func(*ops.Batch) (keys.List, error) {
	counts := sync.OnceValue(func() map[string]int {
		counts := map[string]int{}
		for _, g := range state.Groups {
			counts[string(g.Partition)] = g.Buckets
		}
		return counts
	})
	return func(b *ops.Batch) (keys.List, error) {
		partitions, err := b.Layout.Partitions(b.Columns, b.Len)
		if err != nil {
			return keys.List{}, err
		}
		hashes := keys.List{Data: make([]byte, 0, 4*b.Len), Width: 4}
		for row := range b.Len {
			hash, count := keys.Hash(b.Keys.At(row)), counts()[string(partitionAt(partitions, row))]
			if count == 0 && len(c.BucketRules) == 0 {
				count = c.Buckets
			}
			if count > 0 {
				hash = keys.BucketStart(keys.Bucket(hash, count), count)
			}
			hashes.Data = binary.BigEndian.AppendUint32(hashes.Data, hash)
		}
		return keys.Join(partitions, keys.Join(hashes, b.Keys)), nil
	}
}
