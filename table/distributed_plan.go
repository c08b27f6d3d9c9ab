package table

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/ops"
	"github.com/tarn-table/tarn/timeline"
)

// WritePlanOptions configures the plan of a write.
type WritePlanOptions struct {
	PlanOptions
	// Input must be what the sample was taken with.
	Input InputOptions
	// Tasks is the most tasks to make. By default there is one for each file
	// group's worth of input, and enough to keep this machine's cores busy.
	Tasks int
}

// WritePlan is one upsert or delete, cut into tasks for many processes:
//
//  1. Workers pack and summarise their rows with [Table.PrepareWrite].
//  2. A coordinator merges the samples and calls [Table.PlanWrite].
//  3. Workers cut the packed pieces by task with [Table.SplitWrite].
//  4. Each task's pieces, with its own of [WritePlan.Briefs], go to one worker
//     for [Table.RunWrite].
//  5. Optionally, workers run the tasks from [Table.PlanRewrite].
//  6. The coordinator passes the results to [Table.CommitWrite].
//
// Any step may be repeated or given up. A task owns a range of keys, or whole
// buckets, so all operations on a key meet in one task, which reads only its own
// part of the index. A plan survives JSON, and is safe for concurrent use.
type WritePlan struct {
	spec writeSpec
	// bound is made on first use.
	bound atomic.Pointer[boundPlan]
}

type writeSpec struct {
	planned
	Input      InputOptions `json:"input"`
	Evolutions [][]byte     `json:"evolutions,omitempty"`
	Tasks      int          `json:"tasks"`
	Ranges     keyRanges    `json:"ranges,omitempty"`
	// Entering holds each task's share of the keys that are new to the table.
	Entering   []float64          `json:"entering,omitempty"`
	Partitions []plannedPartition `json:"partitions,omitempty"`
}

// plannedPartition is what tasks must agree on about a partition.
type plannedPartition struct {
	Value []byte `json:"value"`
	// Owners holds the task of each bucket.
	Owners []int `json:"owners,omitempty"`
	// So many Groups, with ids from First, are set aside for tasks to fill
	// together, so that they do not each open a small one.
	First  timeline.GroupID `json:"first,omitempty"`
	Groups int              `json:"groups,omitempty"`
}

// ID returns the id that the commit will have.
func (p *WritePlan) ID() string { return p.spec.ID }

// Tasks returns the number of tasks. Each must be run, even with only its brief.
func (p *WritePlan) Tasks() int { return p.spec.Tasks }

// MarshalJSON implements json.Marshaler.
func (p *WritePlan) MarshalJSON() ([]byte, error) { return json.Marshal(&p.spec) }

// UnmarshalJSON implements json.Unmarshaler.
func (p *WritePlan) UnmarshalJSON(data []byte) error {
	p.spec = writeSpec{}
	p.bound.Store(nil)
	return json.Unmarshal(data, &p.spec)
}

const (
	maxPlannedTasks = 1 << 16
	// leastTaskBytes is the input for which another task is worth its files.
	leastTaskBytes = 4 << 20
)

// PlanWrite plans a write whose tasks have like shares of the sampled input. Rows
// that the sample missed are written all the same, unless they add columns. The
// plan must end in [Table.CommitWrite] or [Table.AbandonWrite], or its pin stays
// until it expires.
func (t *Table) PlanWrite(ctx context.Context, sample WriteSample, opts *WritePlanOptions) (*WritePlan, error) {
	o := orZero(opts)
	return call(ctx, t, "plan", func(ctx context.Context) (*WritePlan, error) {
		if o.Tasks < 0 || o.Tasks > maxPlannedTasks {
			return nil, inputf("", "a write has at most %d tasks", maxPlannedTasks)
		}
		begun, state, err := t.beginPlan(ctx, o.PlanOptions)
		if err != nil {
			return nil, err
		}
		plan := &WritePlan{spec: writeSpec{planned: begun, Input: o.Input, Tasks: o.Tasks}}
		if err := t.divideWrite(ctx, &plan.spec, state, sample.sample); err != nil {
			_ = t.releasePlan(ctx, begun)
			return nil, err
		}
		return plan, nil
	})
}

func (t *Table) divideWrite(ctx context.Context, spec *writeSpec, state *timeline.State, s sample) error {
	// New columns then get the same order however the samples were merged.
	spec.Evolutions = slices.SortedFunc(slices.Values(s.Evolutions), bytes.Compare)
	if size := s.Points.total(); spec.Tasks == 0 {
		spec.Tasks = int(min(max(size/state.Config.GroupBytes+1, min(int64(t.opts.Workers), size/leastTaskBytes)), maxPlannedTasks))
	}
	b, err := t.newBoundPlan(spec, state)
	if err != nil {
		return err
	}
	if b.layout.Bucketed {
		return b.dealBuckets(s)
	}
	spec.Ranges = s.Points.ranges(spec.Tasks)
	if spec.Tasks = len(spec.Ranges) + 1; spec.Tasks == 1 {
		return nil
	}
	return b.setGroupsAside(ctx, s)
}

// AbandonWrite removes the pin of a plan that will not be committed, and those of
// other plans with its Token. Cleaning then removes what their tasks wrote.
func (t *Table) AbandonWrite(ctx context.Context, plan *WritePlan) error {
	return t.do(ctx, "abandon", func(ctx context.Context) error {
		if err := t.checkPlannedHere(plan.spec.TableID); err != nil {
			return err
		}
		if _, err := t.timeline.Head(ctx); err != nil {
			return err
		}
		return t.releasePlan(ctx, plan.spec.planned)
	})
}

// boundPlan is a plan with what it refers to in one Table.
type boundPlan struct {
	*writeSpec
	table *Table
	// begun is the plan's snapshot, and evolved that with the input's new columns.
	begun, evolved *timeline.State
	evolutions     []*arrow.Schema
	layout         *ops.Layout
	// config is the layout's, as JSON.
	config []byte
	// owners is Owners by partition, and counts holds the stored bucket counts.
	owners map[string][]int
	counts map[string]int
}

func (t *Table) bind(ctx context.Context, plan *WritePlan) (*boundPlan, error) {
	if b := plan.bound.Load(); b != nil && b.table == t {
		return b, nil
	}
	b, err := t.bindSpec(ctx, &plan.spec)
	if err == nil {
		plan.bound.Store(b)
	}
	return b, err
}

func (t *Table) bindSpec(ctx context.Context, spec *writeSpec) (*boundPlan, error) {
	if err := t.checkPlannedHere(spec.TableID); err != nil {
		return nil, err
	}
	state, err := t.stateAt(ctx, spec.Begun)
	if err != nil {
		return nil, err
	}
	return t.newBoundPlan(spec, state)
}

func (t *Table) newBoundPlan(spec *writeSpec, state *timeline.State) (_ *boundPlan, err error) {
	evolved := *state
	b := &boundPlan{writeSpec: spec, table: t, begun: state, evolved: &evolved, owners: map[string][]int{}, counts: map[string]int{}}
	for _, encoded := range spec.Evolutions {
		reader, err := ipc.NewReader(bytes.NewReader(encoded))
		if err != nil {
			return nil, inputf("", "the plan or its sample is damaged: %v", err)
		}
		b.evolutions = append(b.evolutions, reader.Schema())
	}
	if err := b.evolve(b.evolved); err != nil {
		return nil, err
	}
	b.layout = t.layout(evolved.Config)
	for _, p := range spec.Partitions {
		b.owners[string(p.Value)] = p.Owners
	}
	for i := 0; b.layout.Bucketed && i < len(state.Groups); i++ {
		b.counts[string(state.Groups[i].Partition)] = state.Groups[i].Buckets
	}
	b.config, err = json.Marshal(evolved.Config)
	return b, err
}

func (b *boundPlan) evolve(draft *timeline.State) (err error) {
	for i := 0; err == nil && i < len(b.evolutions); i++ {
		draft.Config, err = evolve(draft.Config, b.evolutions[i])
	}
	return err
}

// bucketCount is the count that a partition has or, given its volume, will get.
func (b *boundPlan) bucketCount(partition string, sizes volumes) (int, error) {
	if count := cmp.Or(len(b.owners[partition]), b.counts[partition]); count > 0 {
		return count, nil
	}
	return (&placer{layout: b.layout, volumes: sizes}).bucketCount(partition)
}

// dealBuckets deals the buckets out in rounds, the largest first. In each round
// every task gets one, and the task with the least so far chooses first.
func (b *boundPlan) dealBuckets(s sample) error {
	type bucket struct {
		owner *int
		bytes int64
	}
	var buckets []bucket
	type span struct{ first, count int }
	spans := map[string]span{}
	for _, partition := range slices.Sorted(maps.Keys(s.Volumes)) {
		count, err := b.bucketCount(partition, s.Volumes)
		if err != nil {
			return err
		}
		owners := make([]int, count)
		spans[partition] = span{len(buckets), count}
		b.Partitions = append(b.Partitions, plannedPartition{Value: []byte(partition), Owners: owners})
		for i := range owners {
			buckets = append(buckets, bucket{owner: &owners[i]})
		}
	}
	for _, p := range s.Points {
		// A sample from before a change of index has other points, and is no guide.
		if cut := len(p.Key) - 4; cut >= 0 {
			if in := spans[string(p.Key[:cut])]; in.count > 0 {
				buckets[in.first+keys.Bucket(binary.BigEndian.Uint32(p.Key[cut:]), in.count)].bytes += p.Bytes
			}
		}
	}
	b.Tasks = max(min(b.Tasks, len(buckets)), 1)
	slices.SortStableFunc(buckets, func(x, y bucket) int { return cmp.Compare(y.bytes, x.bytes) })
	loads, turns := make([]int64, b.Tasks), where(b.Tasks, func(int) bool { return true })
	for round := range slices.Chunk(buckets, b.Tasks) {
		slices.SortStableFunc(turns, func(x, y int32) int { return cmp.Compare(loads[x], loads[y]) })
		for i, bucket := range round {
			*bucket.owner = int(turns[i])
			loads[turns[i]] += bucket.bytes
		}
	}
	return nil
}

// tasksOf returns the task of each row of a batch with keys.
func (b *boundPlan) tasksOf(batch *ops.Batch) ([]int32, error) {
	tasks := make([]int32, batch.Len)
	if !b.layout.Bucketed {
		for row := range tasks {
			tasks[row] = int32(b.Ranges.of(batch.Keys.At(row)))
		}
		return tasks, nil
	}
	partitions, err := b.layout.Partitions(batch.Columns, batch.Len)
	unplanned := map[string]int{}
	for row := 0; err == nil && row < batch.Len; row++ {
		partition, hash := partitionAt(partitions, row), keys.Hash(batch.Keys.At(row))
		if owners := b.owners[string(partition)]; len(owners) > 0 {
			tasks[row] = int32(owners[keys.Bucket(hash, len(owners))])
			continue
		}
		if unplanned[string(partition)] == 0 {
			unplanned[string(partition)], err = b.bucketCount(string(partition), nil)
		}
		tasks[row] = int32((int64(keys.Hash(partition)) + int64(keys.Bucket(hash, unplanned[string(partition)]))) % int64(b.Tasks))
	}
	return tasks, err
}

// setGroupsAside looks the sample up in the index, to learn which tasks bring new
// keys, and reserves groups where each task alone would have too few for one.
func (b *boundPlan) setGroupsAside(ctx context.Context, s sample) error {
	points := s.Points.thinned(min(16*b.Tasks, sketchPoints))
	var probes keys.List
	for _, p := range points {
		probes.Append(p.Key)
	}
	located, err := b.table.locate(ctx, b.evolved, b.layout, probes)
	if err != nil {
		return err
	}
	// A task in which the sample shows no new key may have a few.
	size := float64(points.total())
	entering := size / 256
	b.Entering = slices.Repeat([]float64{entering / float64(b.Tasks)}, b.Tasks)
	for i, p := range points {
		if located[i] == 0 {
			b.Entering[b.Ranges.of(p.Key)] += float64(p.Bytes)
			entering += float64(p.Bytes)
		}
	}
	for task := range b.Entering {
		b.Entering[task] /= entering
	}
	target := float64(b.layout.Config.GroupBytes)
	var next timeline.GroupID
	for _, partition := range slices.Sorted(maps.Keys(s.Volumes)) {
		volume := float64(s.Volumes[partition]) * entering / size
		if volume >= float64(b.Tasks)*target/2 {
			continue
		}
		groups := int(volume/(target*5/8)) + 1
		for free := 0; free < groups; free++ {
			if id := next + timeline.GroupID(free); next == 0 || b.begun.Used.Contains(id) {
				next, free = timeline.GroupID(b.table.opts.random()%math.MaxInt32), -1
			}
		}
		b.Partitions = append(b.Partitions, plannedPartition{Value: []byte(partition), First: next, Groups: groups})
		next += timeline.GroupID(groups)
	}
	return nil
}
