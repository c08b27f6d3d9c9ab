package mysql

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/table"
)

// DDL is followed in two steps. A statement tells which columns come, go and
// change their names, and alter applies that at once. What types they have then
// is learned from the server, in the next rows' table map or in the next round,
// and reconcile applies that. Shards take the same DDL at different times, so the
// table has every column that any of them has, under that shard's name for it.

func fieldID(f arrow.Field) int {
	text, _ := f.Metadata.GetValue("PARQUET:field_id")
	id, _ := strconv.Atoi(text)
	return id
}

// fields returns the table's columns by id.
func (e *edit) fields() map[int]arrow.Field {
	fields := map[int]arrow.Field{}
	for _, f := range e.tx.Schema().Fields() {
		fields[fieldID(f)] = f
	}
	return fields
}

// fieldNamed returns the id of the table's column of a name, or 0.
func (e *edit) fieldNamed(name string) int {
	for _, f := range e.tx.Schema().Fields() {
		if strings.EqualFold(f.Name, name) {
			return fieldID(f)
		}
	}
	return 0
}

func (e *edit) change(changes ...table.SchemaChange) error {
	if err := e.flush(); err != nil || len(changes) == 0 {
		return err
	}
	return e.tx.Alter(e.ctx, changes...)
}

// peers yields the other shards' bindings to a column.
func (e *edit) peers(at place, field int) iter.Seq2[place, binding] {
	return func(yield func(place, binding) bool) {
		for _, f := range e.feeds {
			for name, s := range e.progress[f].shards {
				for _, b := range s.Columns {
					if other := (place{f, name}); b.Field == field && field != 0 && other != at && !yield(other, b) {
						return
					}
				}
			}
		}
	}
}

// sharer returns another shard's binding to a column, unless its rows are to be replaced anyway.
func (e *edit) sharer(at place, field int) (binding, bool) {
	for other, b := range e.peers(at, field) {
		if !e.shard(other).Clear {
			return b, true
		}
	}
	return binding{}, false
}

// release takes a shard's values out of a column, and drops it if no other shard has it.
func (e *edit) release(at place, b binding) error {
	field, exists := e.fields()[b.Field]
	if !exists {
		return nil
	}
	if _, shared := e.sharer(at, b.Field); !shared {
		return e.change(table.DropColumn(field.Name))
	}
	if err := e.flush(); err != nil {
		return err
	}
	return e.tx.UpdateWhere(e.ctx, table.And(table.Eq(ShardColumn, at.String()), table.NotNull(field.Name)), map[string]any{field.Name: nil})
}

func keyChanged(at place) error {
	return stopf("%s: its primary key is not, or no longer, that of the Tarn table; %s", at, recreateAdvice)
}

// alter applies the names in an ALTER TABLE. Its clauses all speak of the columns as they were.
func (e *edit) alter(at place, effect ddl.Effect) error {
	old := e.shard(at)
	s := old
	s.Columns, s.Inspect = nil, true
	renames := map[int]string{}
	for _, b := range old.Columns {
		change := ddl.ColumnChange{To: b.Name}
		if i := slices.IndexFunc(effect.Columns, func(c ddl.ColumnChange) bool { return strings.EqualFold(c.From, b.Name) }); i >= 0 {
			change = effect.Columns[i]
		}
		if change.To == "" {
			if b.Key {
				return keyChanged(at)
			}
			if err := e.release(at, b); err != nil {
				return err
			}
			continue
		}
		if change.To != b.Name && strings.EqualFold(e.fields()[b.Field].Name, b.Name) {
			renames[b.Field] = change.To
		}
		redefined := change.Typed || effect.Recoded && b.Type.Charset != ""
		if change.Filled || redefined && b.Unsure { // the type in between is unknown
			s.spoil(&b)
		}
		if b.Key && (redefined || effect.Rekeyed) {
			s.restartPass() // the order of the keys may have changed
		}
		b.Name, b.Unsure = change.To, b.Unsure || redefined
		if b.Field == 0 {
			b.Seal = max(b.Seal, e.mirror.config.Sensitive.sealFor(at.name, b.Name, false))
		} else if err := e.checkSeal(at.name, b); err != nil && s.live() {
			return err
		}
		s.Columns = append(s.Columns, b)
	}
	for _, change := range effect.Columns {
		if change.From == "" {
			b := binding{Name: change.To, Unsure: true, Seal: e.mirror.config.Sensitive.sealFor(at.name, change.To, false)}
			if change.Filled {
				s.spoil(&b)
			}
			s.Columns = append(s.Columns, b)
		}
	}
	if err := e.rename(at, &s, renames); err != nil {
		return err
	}
	e.setShard(at, s)
	if len(effect.Columns) > 0 {
		e.note("followed an ALTER TABLE", at)
	}
	return nil
}

// rename gives columns new names, which they may take from each other. Where other
// shards still use the old name, or already the new one, this shard's values move
// to a column of that name instead. The first shard to rename a key does so for all.
func (e *edit) rename(at place, s *shard, renames map[int]string) error {
	for settled := false; !settled; {
		settled = true
		for i := range s.Columns {
			b := &s.Columns[i]
			name, renamed := renames[b.Field]
			if !renamed {
				continue
			}
			holder := e.fieldNamed(name)
			_, holderMoves := renames[holder]
			_, shared := e.sharer(at, b.Field)
			if holder == b.Field || (holder == 0 || holderMoves) && (b.Key || !shared) {
				continue
			}
			delete(renames, b.Field)
			settled = false
			if !b.Key {
				if err := e.unbind(at, s, b); err != nil {
					return err
				}
			}
		}
	}
	var away, back []table.SchemaChange
	for field, name := range renames {
		temporary := fmt.Sprintf("being renamed %d", field)
		away, back = append(away, table.RenameColumn(e.fields()[field].Name, temporary)), append(back, table.RenameColumn(temporary, name))
	}
	return e.change(append(away, back...)...)
}

// unbind releases a column, whose values are then read again into another.
func (e *edit) unbind(at place, s *shard, b *binding) error {
	err := e.release(at, *b)
	b.Field = 0
	s.spoil(b)
	return err
}
