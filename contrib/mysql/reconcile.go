package mysql

import (
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/table"
)

// holds reports whether the table has the binding's column, under its name.
func (b binding) holds(fields map[int]arrow.Field) bool {
	field, exists := fields[b.Field]
	return exists && (b.Key || strings.EqualFold(field.Name, b.Name))
}

// agrees reports whether a shard's bindings already fit a definition.
func (e *edit) agrees(s shard, d *column.Definition) bool {
	if s.Clear || len(s.Columns) != len(d.Columns) {
		return false
	}
	fields := e.fields()
	for i, c := range d.Columns {
		b := s.Columns[i]
		if !b.holds(fields) || b.Unsure || b.Name != c.Name || !arrow.TypeEqual(b.Type.Arrow(), c.Type.Arrow()) {
			return false
		}
	}
	return slices.EqualFunc(d.Key, e.key, func(i, field int) bool { return s.Columns[i].Field == field })
}

// reconcile makes the table, and a shard's bindings, fit a definition that the server gave.
func (e *edit) reconcile(at place, d *column.Definition) error {
	s := e.shard(at)
	if e.agrees(s, d) {
		return nil
	}
	if len(d.Key) != len(e.key) {
		return keyChanged(at)
	}
	old, loaded := s, s.live()
	if err := e.releaseVanished(at, d); err != nil {
		return err
	}
	s.Columns = make([]binding, len(d.Columns))
	for i, c := range d.Columns {
		b := &s.Columns[i]
		if j := old.find(c.Name); j >= 0 {
			*b = old.Columns[j]
		} else if loaded { // added by a statement that was kept out of the binlog
			s.spoil(b)
		}
		if b.Field != 0 && !b.holds(e.fields()) { // the table changed while the shard had no say
			if err := e.unbind(at, &s, b); err != nil {
				return err
			}
		}
		k := slices.Index(d.Key, i)
		if k >= 0 && old.Columns == nil {
			b.Field = e.key[k]
		}
		if k >= 0 && b.Field != e.key[k] {
			return keyChanged(at)
		}
		redefined := b.Unsure || !arrow.TypeEqual(b.Type.Arrow(), c.Type.Arrow())
		if b.Type.Kind != "" && redefined && !c.Keeps(b.Type) {
			s.spoil(b)
		}
		b.Name, b.Type, b.Key, b.Unsure = c.Name, c.Type, k >= 0, false
	}
	for i := range s.Columns {
		if err := e.bind(at, &s, &s.Columns[i], loaded); err != nil {
			return err
		}
	}
	if loaded && slices.ContainsFunc(s.Columns, func(b binding) bool { return b.Key && b.Stale }) {
		s.reload()
		e.note("the values of the key may have changed, so the source table will be read again", at)
	}
	e.setShard(at, s)
	if err := e.dropUnused(); err != nil {
		return err
	}
	return e.arrange(s)
}

// releaseVanished lets go of the columns that are gone though no statement dropped them.
func (e *edit) releaseVanished(at place, d *column.Definition) error {
	s := e.shard(at)
	unmarkedNewcomer := slices.IndexFunc(d.Columns, func(c column.Column) bool {
		return s.find(c.Name) < 0 && e.mirror.config.Sensitive.sealFor(at.name, c.Name, false) == unsealed
	})
	for _, b := range s.Columns {
		switch {
		case slices.ContainsFunc(d.Columns, func(c column.Column) bool { return strings.EqualFold(c.Name, b.Name) }):
		case b.Key:
			return keyChanged(at)
		case b.Seal != unsealed && unmarkedNewcomer >= 0 && !matchesColumn(e.mirror.config.Sensitive.Plain, at.name, d.Columns[unmarkedNewcomer].Name):
			return stopf("%s: the encrypted column %s is gone, and %s may be its new name; list that under [sensitive], in encrypt, joinable or plain",
				at, b.Name, d.Columns[unmarkedNewcomer].Name)
		default:
			if err := e.release(at, b); err != nil {
				return err
			}
		}
	}
	return nil
}

// bind finds or adds the table's column for a binding, and makes it hold the binding's type.
func (e *edit) bind(at place, s *shard, b *binding, loaded bool) error {
	fresh := !loaded || b.Field == 0 // so none of the shard's values are in the column
	if b.Field == 0 {
		if b.Field = e.fieldNamed(b.Name); slices.Contains(e.key, b.Field) || e.merged && strings.EqualFold(b.Name, ShardColumn) {
			return stopf("%s: its column %s has the name of a key column of the Tarn table", at, b.Name)
		}
	}
	peer, shared := e.sharer(at, b.Field)
	if fresh {
		b.Seal = max(b.Seal, e.mirror.config.Sensitive.sealFor(at.name, b.Name, b.Key))
		if shared && b.Seal != unsealed && peer.Seal == unsealed {
			return stopf("%s: the column %s is sensitive, but other shards have it in the clear; mark it in all, and %s", at, b.Name, resyncAdvice)
		}
		if shared {
			b.Seal = peer.Seal
		}
	}
	want := storedType(b.Type, b.Seal)
	if b.Field == 0 {
		return e.addField(b, b.Name, want)
	}
	field := e.fields()[b.Field]
	wide := join(field.Type, want)
	// A key cannot be replaced, nor shards of both signs be joined. The table refuses a value that does not fit.
	if arrow.IsInteger(field.Type.ID()) && arrow.IsInteger(want.ID()) && (wide == nil && shared || b.Key && (wide == nil || wide.ID() == arrow.UINT64)) {
		if wide = arrow.PrimitiveTypes.Int64; field.Type.ID() == arrow.UINT64 {
			wide = field.Type
		}
	}
	switch {
	case wide != nil && arrow.TypeEqual(wide, field.Type):
		return nil
	case wide != nil && widensInPlace(field.Type, wide):
		return e.change(table.WidenColumn(field.Name, wide))
	case b.Key:
		return stopf("%s: the key column %s is now stored as %s, and the table's key is %s; %s",
			at, b.Name, table.FormatType(want), table.FormatType(field.Type), recreateAdvice)
	case wide == nil && shared:
		return stopf("%s: the column %s is stored as %s, and in other shards as %s; once they agree, %s",
			at, b.Name, table.FormatType(want), table.FormatType(field.Type), resyncAdvice)
	case shared:
		want = wide
	}
	return e.replaceField(at, s, b, want)
}

func (e *edit) addField(b *binding, name string, t arrow.DataType) error {
	const temporary = "being added" // since a name with a dot could be taken for a path
	if err := e.change(table.AddColumn(temporary, t), table.RenameColumn(temporary, name)); err != nil {
		return err
	}
	b.Field = e.fieldNamed(name)
	return nil
}

// replaceField gives a column a type that it cannot widen to. Every shard reads its values again.
func (e *edit) replaceField(at place, s *shard, b *binding, t arrow.DataType) error {
	old := b.Field
	name := e.fields()[old].Name
	if err := e.change(table.DropColumn(name)); err != nil {
		return err
	}
	if err := e.addField(b, name, t); err != nil {
		return err
	}
	s.spoil(b)
	for other, peer := range e.peers(at, old) {
		s := e.shard(other)
		s.Columns = slices.Clone(s.Columns)
		peer := &s.Columns[s.find(peer.Name)]
		peer.Field = b.Field
		s.spoil(peer)
		e.setShard(other, s)
	}
	e.note("a column changed its type, and will be read again", at, "column", b.Name, "type", table.FormatType(t))
	return nil
}

// dropUnused drops the columns that no shard has, such as those of a shard that is gone.
func (e *edit) dropUnused() error {
	everyone := slices.Collect(maps.Values(e.progress))
	for name, p := range e.stored {
		if e.merged && !e.wipe && !e.serves(name) {
			everyone = append(everyone, p) // a source that left the config keeps its rows
		}
	}
	var changes []table.SchemaChange
	for id, f := range e.fields() {
		used := func(p *progress) bool { return p.any(func(s shard) bool { return s.uses(id) }) }
		if !slices.Contains(e.key, id) && (!e.merged || f.Name != ShardColumn) && !slices.ContainsFunc(everyone, used) {
			changes = append(changes, table.DropColumn(f.Name))
		}
	}
	return e.change(changes...)
}

// arrange gives a table of one shard that shard's order of columns.
func (e *edit) arrange(s shard) error {
	if e.merged || slices.EqualFunc(e.tx.Schema().Fields(), s.Columns, func(f arrow.Field, b binding) bool { return fieldID(f) == b.Field }) {
		return nil
	}
	var changes []table.SchemaChange
	fields, after := e.fields(), ""
	for _, b := range s.Columns {
		changes, after = append(changes, table.MoveColumn(fields[b.Field].Name, after)), fields[b.Field].Name
	}
	return e.change(changes...)
}
