package timeline

import (
	"errors"
	"reflect"
	"slices"
)

// Change is what one commit did.
type Change struct {
	// Written lists the files that hold the commit's puts and deletes, in the
	// order in which they apply: its logs, even those that it compacted at
	// once, and the bases and tombstones of the groups that it opened.
	Written []*File `json:"written,omitempty"`
	// Bulk says that rows changed in ways that Written does not show.
	Bulk bool `json:"bulk,omitempty"`
	// Checkpoint asks for a checkpoint before the commit, due or not.
	Checkpoint bool `json:"-"`

	Edit edit `json:"edit"`
}

// showsKeys reports whether the bounds of a new index file give a key away. Such
// a change goes to a manifest, which unlike a commit can be cleaned once the key
// is erased.
func (c *Change) showsKeys() bool {
	return slices.ContainsFunc(c.Edit.Index.items(), func(run *Run) bool {
		return slices.ContainsFunc(run.Tables, func(t SSTable) bool { return max(len(t.First), len(t.Last)) > blurredBytes })
	})
}

// Paths returns the files that the change brought into the table.
func (c *Change) Paths() []string {
	added := State{Groups: c.Edit.Groups.items(), Logs: c.Edit.Logs.items(),
		Index: c.Edit.Index.items(), Statistics: c.Edit.Statistics.items()}
	paths := added.Paths()
	for _, f := range c.Written {
		paths = append(paths, f.Path)
	}
	for _, pin := range c.Edit.Pins {
		if pin != nil {
			paths = append(paths, pin.Extra...)
		}
	}
	return paths
}

func (c *Change) validate() error {
	e := &c.Edit
	if slices.Contains(c.Written, nil) || slices.Contains(e.Groups.items(), nil) ||
		slices.Contains(e.Index.items(), nil) || slices.Contains(e.Statistics.items(), nil) ||
		slices.ContainsFunc(e.Logs.items(), func(l *Log) bool { return l == nil || l.File == nil }) {
		return errors.New("an entry is null")
	}
	return checkPaths(c.Paths()...)
}

// edit is the difference between two states.
type edit struct {
	Config     *Config            `json:"config,omitempty"`
	Epoch      int64              `json:"epoch,omitempty"`
	Fence      int64              `json:"fence,omitempty"`
	Groups     listEdit[Group]    `json:"groups,omitzero"`
	Logs       listEdit[Log]      `json:"logs,omitzero"`
	Index      listEdit[Run]      `json:"index,omitzero"`
	Statistics listEdit[Run]      `json:"statistics,omitzero"`
	Sources    map[string]*Source `json:"sources,omitempty"`
	Pins       map[string]*Pin    `json:"pins,omitempty"`
}

func diff(from, to *State) edit {
	e := edit{
		Epoch: to.Epoch, Fence: to.Fence,
		Groups: diffList(from.Groups, to.Groups), Logs: diffList(from.Logs, to.Logs),
		Index: diffList(from.Index, to.Index), Statistics: diffList(from.Statistics, to.Statistics),
		Sources: diffMap(from.Sources, to.Sources), Pins: diffMap(from.Pins, to.Pins),
	}
	if to.Config != from.Config {
		e.Config = to.Config
	}
	return e
}

func (e *edit) apply(from *State) (*State, error) {
	s := from.Draft()
	if e.Config != nil {
		s.Config = e.Config
	}
	s.Epoch, s.Fence, s.Used = e.Epoch, e.Fence, s.Used.with(e.Groups.Insert)
	applyMap(s.Sources, e.Sources)
	applyMap(s.Pins, e.Pins)
	return s, errors.Join(e.Groups.apply(&s.Groups), e.Logs.apply(&s.Logs),
		e.Index.apply(&s.Index), e.Statistics.apply(&s.Statistics))
}

// listEdit drops items by their old positions, and then inserts items at their
// new ones. Both ascend.
type listEdit[T any] struct {
	Drop   []int          `json:"drop,omitempty"`
	Insert []insertion[T] `json:"insert,omitempty"`
}

type insertion[T any] struct {
	At   int `json:"at"`
	Item *T  `json:"item"`
}

// diffList compares by pointer, since items are immutable.
func diffList[T any](from, to []*T) (e listEdit[T]) {
	same := 0
	for same < min(len(from), len(to)) && from[same] == to[same] {
		same++
	}
	was := make(map[*T]int, len(from)-same)
	for i := same; i < len(from); i++ {
		was[from[i]] = i
	}
	next := same
	dropUpTo := func(end int) {
		for ; next < end; next++ {
			e.Drop = append(e.Drop, next)
		}
	}
	for at := same; at < len(to); at++ {
		if i, ok := was[to[at]]; ok && i >= next {
			dropUpTo(i)
			next++
		} else {
			e.Insert = append(e.Insert, insertion[T]{at, to[at]})
		}
	}
	dropUpTo(len(from))
	return e
}

func (e listEdit[T]) apply(list *[]*T) error {
	if len(e.Drop)+len(e.Insert) == 0 {
		return nil
	}
	out := make([]*T, 0, len(*list)+len(e.Insert))
	for i := 0; ; i++ {
		for len(e.Insert) > 0 && e.Insert[0].At == len(out) {
			out, e.Insert = append(out, e.Insert[0].Item), e.Insert[1:]
		}
		if i == len(*list) {
			break
		}
		if len(e.Drop) > 0 && e.Drop[0] == i {
			e.Drop = e.Drop[1:]
		} else {
			out = append(out, (*list)[i])
		}
	}
	if len(e.Drop)+len(e.Insert) > 0 {
		return errors.New("an edit does not fit the previous state")
	}
	*list = out
	return nil
}

func (e listEdit[T]) items() []*T {
	items := make([]*T, len(e.Insert))
	for i, in := range e.Insert {
		items[i] = in.Item
	}
	return items
}

// diffMap gives nil for a name that is gone.
func diffMap[T any](from, to map[string]T) map[string]*T {
	changed := map[string]*T{}
	for name := range from {
		if _, ok := to[name]; !ok {
			changed[name] = nil
		}
	}
	for name, value := range to {
		if old, ok := from[name]; !ok || !reflect.DeepEqual(old, value) {
			changed[name] = &value
		}
	}
	return changed
}

func applyMap[T any](to map[string]T, changed map[string]*T) {
	for name, value := range changed {
		if value == nil {
			delete(to, name)
		} else {
			to[name] = *value
		}
	}
}
