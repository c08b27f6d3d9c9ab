package table

import "github.com/tarn-table/tarn/timeline"

// taskBrief is what one task must know of its plan to agree with the other tasks,
// with which it cannot talk: on the bucket counts, and on its part of each group's
// room. Unlike the plan it does not grow with the number of tasks.
type taskBrief struct {
	planned
	Evolutions [][]byte `json:"evolutions,omitempty"`
	// Share, unless zero, is the task's part of the room in the groups that exist.
	Share      float64          `json:"share,omitempty"`
	Partitions []briefPartition `json:"partitions,omitempty"`
}

// briefPartition has either a bucket count, or a share of a group that is set aside.
type briefPartition struct {
	Value   []byte           `json:"value,omitempty"`
	Buckets int              `json:"buckets,omitempty"`
	Group   timeline.GroupID `json:"group,omitempty"`
	Share   float64          `json:"share,omitempty"`
}

// Brief returns the piece that tells a task its part in the plan. It travels with
// the task's other pieces, so [Table.RunWrite] needs nothing else.
func (p *WritePlan) Brief(task int) ([]byte, error) {
	s := &p.spec
	if task < 0 || task >= s.Tasks {
		return nil, inputf("", "the plan has no task %d", task)
	}
	brief := &taskBrief{planned: s.planned, Evolutions: s.Evolutions}
	if task < len(s.Entering) {
		brief.Share = s.Entering[task]
	}
	type seat struct {
		group int
		share float64
	}
	seats := map[int]seat{}
	for _, planned := range s.Partitions {
		in := briefPartition{Value: planned.Value, Buckets: len(planned.Owners)}
		if planned.Groups > 0 {
			mine, ok := seats[planned.Groups]
			if !ok {
				mine.group, mine.share = s.sharedGroup(task, planned.Groups)
				seats[planned.Groups] = mine
			}
			in.Group, in.Share = planned.First+timeline.GroupID(mine.group), mine.share
		}
		brief.Partitions = append(brief.Partitions, in)
	}
	return (&pieceHeader{Nonce: s.Nonce, Task: task, Brief: brief}).encode()
}

// sharedGroup gives neighbouring tasks the same one of so many groups, which thus
// holds a range of keys. It returns a task's group, and its share of that.
func (s *writeSpec) sharedGroup(task, groups int) (group int, share float64) {
	totals, before := make([]float64, groups), 0.0
	for i, entering := range s.Entering {
		g := min(int((before+entering/2)*float64(groups)), groups-1)
		if totals[g], before = totals[g]+entering, before+entering; i == task {
			group = g
		}
	}
	return group, s.Entering[task] / totals[group]
}

// confine holds a task's placer to the brief.
func (b *taskBrief) confine(p *placer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	target := p.layout.Config.GroupBytes
	leave := func(r *room, share float64) { r.bytes = target - int64(float64(target-r.bytes)*share) }
	if b.Share > 0 {
		p.partition("")
		for _, in := range p.partitions {
			for _, r := range in.roomy {
				leave(r, b.Share)
			}
		}
	}
	for _, planned := range b.Partitions {
		in := p.partition(string(planned.Value))
		if planned.Buckets > 0 {
			in.count = planned.Buckets
			continue
		}
		r := &room{group: &timeline.Group{ID: planned.Group, Partition: planned.Value}, opened: true}
		// A task with enough rows for a base of its own passes over a room this full.
		leave(r, min(planned.Share, 0.74))
		in.roomy = append(in.roomy, r)
	}
}
