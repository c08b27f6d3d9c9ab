package table

import (
	"encoding/json"

	"github.com/klauspost/compress/s2"

	"github.com/tarn-table/tarn/timeline"
)

// taskBrief is what one task must know of its plan to agree with the other tasks,
// with which it cannot talk: on the bucket counts, and on its part of each group's
// room. Unlike the plan it does not grow with the number of tasks.
type taskBrief struct {
	planned
	Evolutions [][]byte `json:"evolutions,omitempty"`
	// Share, unless zero, is the task's part of the room in the groups that exist.
	Share float64 `json:"share,omitempty"`
	// Seats is keyed by the number of groups that a partition has set aside.
	Seats map[int]seat `json:"seats,omitempty"`
	// partitions is the same for all tasks, and may be long. So it is compressed
	// once, and travels as the one block of a brief's piece.
	partitions []briefPartition
}

// seat is the group that a task helps to fill, and its share of that.
type seat struct {
	Group int     `json:"group"`
	Share float64 `json:"share"`
}

// briefPartition is a plannedPartition without the buckets' owners.
type briefPartition struct {
	Value   []byte           `json:"value,omitempty"`
	Buckets int              `json:"buckets,omitempty"`
	First   timeline.GroupID `json:"first,omitempty"`
	Groups  int              `json:"groups,omitempty"`
}

// Briefs passes emit a piece for each task, which tells it its part in the plan. It
// travels with the task's other pieces, so [Table.RunWrite] needs nothing else.
func (p *WritePlan) Briefs(emit func(task int, piece []byte) error) error {
	s := &p.spec
	partitions, seats := make([]briefPartition, len(s.Partitions)), map[int]seat{}
	for i, planned := range s.Partitions {
		partitions[i] = briefPartition{planned.Value, len(planned.Owners), planned.First, planned.Groups}
		if planned.Groups > 0 {
			seats[planned.Groups] = seat{}
		}
	}
	text, err := json.Marshal(partitions)
	packed := s2.Encode(nil, text)
	for task := 0; err == nil && task < s.Tasks; task++ {
		brief := &taskBrief{planned: s.planned, Evolutions: s.Evolutions, Seats: seats}
		if task < len(s.Entering) {
			brief.Share = s.Entering[task]
		}
		for groups := range seats {
			seats[groups] = s.seatOf(task, groups)
		}
		h := pieceHeader{Nonce: s.Nonce, Task: task, Brief: brief, Blocks: []pieceBlock{{Bytes: len(packed), packed: packed}}}
		var piece []byte
		if piece, err = h.encode(); err == nil {
			err = emit(task, piece)
		}
	}
	return err
}

func (h *pieceHeader) openBrief() (*taskBrief, error) {
	if len(h.Blocks) == 1 {
		if text, err := s2.Decode(nil, h.Blocks[0].packed); err == nil && json.Unmarshal(text, &h.Brief.partitions) == nil {
			return h.Brief, nil
		}
	}
	return nil, inputf("", "a brief is damaged")
}

// seatOf gives neighbouring tasks the same one of so many groups, which thus
// holds a range of keys.
func (s *writeSpec) seatOf(task, groups int) seat {
	totals, before, group := make([]float64, groups), 0.0, 0
	for i, entering := range s.Entering {
		g := min(int((before+entering/2)*float64(groups)), groups-1)
		if totals[g], before = totals[g]+entering, before+entering; i == task {
			group = g
		}
	}
	return seat{group, s.Entering[task] / totals[group]}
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
	for _, planned := range b.partitions {
		in := p.partition(string(planned.Value))
		if planned.Buckets > 0 {
			in.count = planned.Buckets
			continue
		}
		mine := b.Seats[planned.Groups]
		r := &room{group: &timeline.Group{ID: planned.First + timeline.GroupID(mine.Group), Partition: planned.Value}, opened: true}
		// A task with enough rows for a base of its own passes over a room this full.
		leave(r, min(mine.Share, 0.74))
		in.roomy = append(in.roomy, r)
	}
}
