package mysql

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/gtid"
	"github.com/tarn-table/tarn/table"
)

// progress is all that a mirror knows of one server's part in one table.
//
// It is stored as that source's position in the very commit that holds the rows,
// so a table is its own checkpoint, and a restored table resumes rightly too.
// A committed progress is never changed: an edit works on a copy of the map, and
// replaces a shard's slices before it alters them.
type progress struct {
	// position holds the transactions that the table has applied.
	position gtid.Set
	// seen adds the XA transactions that are only prepared. It is not stored.
	seen      gtid.Set
	watermark time.Time
	shards    map[ddl.Table]shard
	// fingerprint identifies the keys, once a column is encrypted.
	fingerprint []byte
	// stored is this progress as the table has it.
	stored string
}

// shard is the state of one source table.
type shard struct {
	// Columns is nil until a round first reads the definition.
	Columns []binding `json:"-"`
	// Load says that the rows after Cursor are still to be read. Without it,
	// Cursor tells how far the stale columns have been read again.
	Load   bool   `json:"load,omitempty"`
	Cursor []byte `json:"cursor,omitempty"`
	// Clear says that the rows in the table are of no use. They stay until the
	// first round of the new load, which replaces a small table at one stroke.
	Clear bool `json:"clear,omitempty"`
	// Inspect says that the definition has changed since a round last read it.
	Inspect bool `json:"inspect,omitempty"`
	// Detached says that the config left the shard out, so it has missed changes.
	Detached bool `json:"detached,omitempty"`
	// Read counts the rows of the current pass, of about Estimate.
	Read     int64 `json:"read,omitempty"`
	Estimate int64 `json:"estimate,omitempty"`
}

// binding ties a source column to a column of the Tarn table.
type binding struct {
	Name string `json:"n"`
	// Field is the id of the table's column, or 0 if it has none yet.
	Field int         `json:"f,omitempty"`
	Type  column.Type `json:"t,omitzero"`
	Key   bool        `json:"key,omitempty"`
	Seal  seal        `json:"seal,omitempty"`
	// Unsure says that the column was defined anew, and Type is the old one.
	Unsure bool `json:"unsure,omitempty"`
	// Stale says that DDL may have changed values, of which the binlog shows nothing.
	Stale bool `json:"stale,omitempty"`
}

func (s shard) find(name string) int {
	return slices.IndexFunc(s.Columns, func(b binding) bool { return strings.EqualFold(b.Name, name) })
}

func (s shard) uses(field int) bool {
	return slices.ContainsFunc(s.Columns, func(b binding) bool { return b.Field == field })
}

// live reports whether the table holds rows of the shard that changes apply to.
func (s shard) live() bool { return s.Columns != nil && !s.Clear && !s.Detached }

// incomplete reports whether rows or values are, or may be, still to be read.
func (s shard) incomplete() bool {
	return !s.Detached && (s.Load || slices.ContainsFunc(s.Columns, func(b binding) bool { return b.Stale || b.Unsure }))
}

func (s shard) needsRound() bool { return s.incomplete() || s.Inspect && !s.Detached }

func (s *shard) restartPass() { s.Cursor, s.Read = nil, 0 }

// reload makes the shard start over.
func (s *shard) reload() {
	*s = shard{Columns: s.Columns, Load: true, Clear: s.Columns != nil}
}

// spoil marks a column to be read again. A load goes on, and the pass follows it.
func (s *shard) spoil(b *binding) {
	if b.Stale = true; !s.Load {
		s.restartPass()
	}
}

func (s *shard) clearStale() {
	s.Columns = slices.Clone(s.Columns)
	for i := range s.Columns {
		s.Columns[i].Stale = false
	}
}

func (p *progress) any(test func(shard) bool) bool {
	for _, s := range p.shards {
		if test(s) {
			return true
		}
	}
	return false
}

func (p *progress) clone() *progress {
	c := *p
	c.shards = maps.Clone(p.shards)
	return &c
}

func (p *progress) names() []ddl.Table {
	return slices.SortedFunc(maps.Keys(p.shards), func(a, b ddl.Table) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Name, b.Name))
	})
}

const progressVersion = 1

// storedProgress lists each layout of columns once, since shards are mostly alike.
type storedProgress struct {
	Version     int           `json:"version"`
	GTID        string        `json:"gtid"`
	Shards      []storedShard `json:"shards"`
	Layouts     [][]binding   `json:"layouts"`
	Fingerprint []byte        `json:"keys,omitempty"`
}

type storedShard struct {
	Name   [2]string `json:"name"`
	Layout int       `json:"layout,omitempty"`
	shard
}

func (p *progress) encode() (string, error) {
	out := storedProgress{Version: progressVersion, GTID: p.position.String(), Fingerprint: p.fingerprint}
	for _, name := range p.names() {
		s := p.shards[name]
		layout := slices.IndexFunc(out.Layouts, func(l []binding) bool { return slices.Equal(l, s.Columns) })
		if layout < 0 {
			layout, out.Layouts = len(out.Layouts), append(out.Layouts, s.Columns)
		}
		out.Shards = append(out.Shards, storedShard{[2]string{name.Database, name.Name}, layout, s})
	}
	text, err := json.Marshal(out)
	return string(text), err
}

func decodeProgress(from table.Source) (*progress, error) {
	p := &progress{watermark: from.Watermark, stored: from.Position, shards: map[ddl.Table]shard{}}
	if from.Position == "" {
		return p, nil
	}
	var in storedProgress
	err := json.Unmarshal([]byte(from.Position), &in)
	if err == nil && in.Version != progressVersion {
		err = fmt.Errorf("it is of version %d, and this program reads version %d", in.Version, progressVersion)
	}
	if err == nil {
		p.position, err = gtid.Parse(in.GTID)
	}
	for _, s := range in.Shards {
		if s.Layout < 0 || s.Layout >= len(in.Layouts) {
			err = fmt.Errorf("it lacks layout %d", s.Layout)
			break
		}
		s.Columns = in.Layouts[s.Layout]
		p.shards[ddl.Table{Database: s.Name[0], Name: s.Name[1]}] = s.shard
	}
	if err != nil {
		return nil, stopf("its stored progress cannot be read: %v", err)
	}
	p.seen, p.fingerprint = p.position, in.Fingerprint
	return p, nil
}
