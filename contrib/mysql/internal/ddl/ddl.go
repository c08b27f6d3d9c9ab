// Package ddl tells what a statement in the binlog does to tables and columns.
//
// It reads names only. Types come from the server, in the binlog's table maps
// or in the catalog, so no syntax of a type, default or option can mislead it.
package ddl

// Table names a source table.
type Table struct{ Database, Name string }

func (t Table) String() string { return t.Database + "." + t.Name }

// Action is what happens to a table.
type Action int

// The actions.
const (
	Alter        Action = iota // its columns, key or constraints change
	Truncate                   // it is emptied
	Replace                    // it is new, or has rows that the binlog does not show
	Drop                       // it is dropped, or renamed to something else
	DropDatabase               // Table has no Name
	Write                      // a statement, logged without its rows, may have changed it
)

// Effect is what a statement does to one table.
type Effect struct {
	Table  Table
	Action Action
	// Columns are the changes of an Alter, which all happen at once.
	Columns []ColumnChange
	// Recoded says that an Alter converted all text to another character set.
	Recoded bool
	// Rekeyed says that an Alter dropped the primary key, perhaps for another.
	Rekeyed bool
}

// ColumnChange adds a column (no From), drops one (no To), or changes one.
type ColumnChange struct {
	From, To string
	// Typed says that the column is defined anew, not only renamed.
	Typed bool
	// Filled says that existing rows may have got values in the column.
	Filled bool
}

// Session is the state in which the server read a statement.
type Session struct {
	Database           string
	NoBackslashEscapes bool
}

// Parse returns a statement's effects, at most one for each table.
func Parse(sql string, s Session) []Effect {
	t := tokenize(sql, !s.NoBackslashEscapes)
	switch {
	case t.take("ALTER", "TABLE"):
		return s.alter(t)
	case t.take("TRUNCATE"):
		t.take("TABLE")
		return []Effect{{Table: s.table(&t), Action: Truncate}}
	case t.take("CREATE", "TABLE"):
		if t.take("IF", "NOT", "EXISTS") { // logged even if the table was there
			return []Effect{{Table: s.table(&t), Action: Alter}}
		}
		return []Effect{{Table: s.table(&t), Action: Replace}}
	case t.take("DROP", "TABLE") || t.take("DROP", "TABLES"):
		t.take("IF", "EXISTS")
		var effects []Effect
		for _, part := range t.split() {
			effects = append(effects, Effect{Table: s.table(&part), Action: Drop})
		}
		return effects
	case t.take("DROP", "DATABASE") || t.take("DROP", "SCHEMA"):
		t.take("IF", "EXISTS")
		return []Effect{{Table: Table{Database: t.name()}, Action: DropDatabase}}
	case t.take("DROP", "INDEX") && t.skipPast("ON"):
		return []Effect{{Table: s.table(&t), Action: Alter}} // it may be the primary key
	case t.take("RENAME", "TABLE") || t.take("RENAME", "TABLES"):
		return s.rename(t)
	case t.takeAny("INSERT", "REPLACE"):
		for t.takeAny("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO") {
		}
		return []Effect{{Table: s.table(&t), Action: Write}}
	case t.take("LOAD") && t.skipPast("INTO", "TABLE"):
		return []Effect{{Table: s.table(&t), Action: Write}}
	case t.takeAny("UPDATE", "DELETE"), t.take("WITH") && (t.skipPast("UPDATE") || t.skipPast("DELETE")):
		return s.write(t)
	}
	return nil
}

func (s Session) table(t *tokens) Table {
	first := t.name()
	if t.take(".") {
		return Table{first, t.name()}
	}
	return Table{s.Database, first}
}

// rename gives the net effect of a chain, as in the swap that ends an online schema change.
func (s Session) rename(t tokens) (effects []Effect) {
	set := func(table Table, action Action) {
		for i := range effects {
			if effects[i].Table == table {
				effects[i].Action = action
				return
			}
		}
		effects = append(effects, Effect{Table: table, Action: action})
	}
	for _, part := range t.split() {
		set(s.table(&part), Drop)
		part.take("TO")
		set(s.table(&part), Replace)
	}
	return effects
}

// write takes every name before SET or WHERE for a table that may be written.
func (s Session) write(t tokens) (effects []Effect) {
	seen := map[Table]bool{}
	for len(t) > 0 && !t.takeAny("SET", "WHERE") {
		if t[0].quote == '\'' {
			t = t[1:]
		} else if table := s.table(&t); !seen[table] {
			seen[table] = true
			effects = append(effects, Effect{Table: table, Action: Write})
		}
	}
	return effects
}

// constraints are the words after ADD or DROP that begin something other than a column.
var constraints = []string{"INDEX", "KEY", "FULLTEXT", "SPATIAL", "UNIQUE", "PRIMARY", "FOREIGN", "CONSTRAINT", "CHECK", "PARTITION"}

func (s Session) alter(t tokens) []Effect {
	e := Effect{Table: s.table(&t), Action: Alter}
	for _, clause := range t.split() {
		switch {
		case clause.take("EXCHANGE", "PARTITION") && clause.skipPast("WITH", "TABLE"):
			return []Effect{{Table: e.Table, Action: Replace}, {Table: s.table(&clause), Action: Replace}}
		case clause.take("DROP", "PARTITION"), clause.takeAny("TRUNCATE", "DISCARD", "IMPORT"):
			return []Effect{{Table: e.Table, Action: Replace}}
		case clause.take("CONVERT", "TO"):
			e.Recoded = true
		case clause.take("DROP", "PRIMARY"):
			e.Rekeyed = true
		case clause.take("ADD"):
			e.Columns = append(e.Columns, added(clause)...)
		case clause.take("DROP"):
			if clause.take("COLUMN") || !clause.takeAny(constraints...) {
				e.Columns = append(e.Columns, ColumnChange{From: clause.name()})
			}
		case clause.take("CHANGE"):
			clause.take("COLUMN")
			from, to := clause.name(), clause.name()
			e.Columns = append(e.Columns, ColumnChange{From: from, To: to, Typed: true, Filled: computed(clause)})
		case clause.take("MODIFY"):
			clause.take("COLUMN")
			name := clause.name()
			e.Columns = append(e.Columns, ColumnChange{From: name, To: name, Typed: true, Filled: computed(clause)})
		case clause.take("RENAME", "COLUMN"):
			from := clause.name()
			clause.take("TO")
			e.Columns = append(e.Columns, ColumnChange{From: from, To: clause.name()})
		case clause.take("RENAME") && !clause.takeAny("INDEX", "KEY"):
			clause.takeAny("TO", "AS")
			if to := s.table(&clause); to != e.Table {
				return []Effect{{Table: e.Table, Action: Drop}, {Table: to, Action: Replace}}
			}
		}
	}
	return []Effect{e}
}

func added(clause tokens) (changes []ColumnChange) {
	clause.take("COLUMN")
	definitions := []tokens{clause}
	if clause.take("(") {
		definitions = clause.split()
	}
	for _, d := range definitions {
		if d.takeAny(constraints...) {
			continue
		}
		name := d.name()
		filled := computed(d) || d.has("AUTO_INCREMENT") || d.has("SERIAL") || d.has("NOT", "NULL") ||
			d.has("DEFAULT") && !d.has("DEFAULT", "NULL")
		changes = append(changes, ColumnChange{To: name, Typed: true, Filled: filled})
	}
	return changes
}

func computed(definition tokens) bool { return definition.has("AS", "(") }
