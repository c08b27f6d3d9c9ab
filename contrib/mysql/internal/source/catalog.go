package source

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
)

// Table is a table as the catalog describes it at one moment.
type Table struct {
	Name ddl.Table
	column.Definition
	Engine string
	// Rows and Bytes are the server's estimates.
	Rows, Bytes int64
	// Cascades names the foreign keys that change this table's rows.
	Cascades []string

	order []keyPart // the leading part of the key that the index can be walked by
}

// Unsupported reports a table that cannot be mirrored as it is.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// IsSystem reports whether a database is the server's own.
func IsSystem(database string) bool {
	return slices.Contains([]string{"mysql", "sys", "information_schema", "performance_schema"}, database)
}

// IsMissing reports whether an error says that a table or its database does not exist.
func IsMissing(err error) bool {
	return Code(err) == mysql.ER_NO_SUCH_TABLE || Code(err) == mysql.ER_BAD_DB_ERROR
}

// IsDenied reports whether an error says that the user may not read a table.
func IsDenied(err error) bool {
	return Code(err) == mysql.ER_TABLEACCESS_DENIED_ERROR || Code(err) == mysql.ER_COLUMNACCESS_DENIED_ERROR
}

// Quote quotes a table's name.
func Quote(t ddl.Table) string { return QuoteName(t.Database) + "." + QuoteName(t.Name) }

// Tables lists the tables that the user can see.
func (s *Server) Tables(ctx context.Context) (tables []ddl.Table, err error) {
	rows, err := s.Query(ctx, "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE = 'BASE TABLE' ORDER BY 1, 2")
	for _, row := range rows {
		if !IsSystem(row[0]) {
			tables = append(tables, ddl.Table{Database: row[0], Name: row[1]})
		}
	}
	return tables, err
}

var cascade = regexp.MustCompile("(?m)^ +CONSTRAINT `(.+?)` FOREIGN KEY .* ON (?:DELETE|UPDATE) (?:CASCADE|SET NULL)")

// Describe reads a table's definition.
func (s *Server) Describe(ctx context.Context, name ddl.Table) (*Table, error) {
	where := fmt.Sprintf(" WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s", quoteText(name.Database), quoteText(name.Name))
	var created, sizes, columns, key [][]string
	err := s.briefly(ctx, func(c *Conn) (err error) {
		query := func(sql string) (rows [][]string) {
			if err == nil {
				rows, err = c.Query(sql)
			}
			return rows
		}
		// Having read the table, the transaction holds off DDL as any SELECT does, so the answers agree.
		query("START TRANSACTION READ ONLY")
		query("SELECT * FROM " + Quote(name) + " LIMIT 0")
		created = query("SHOW CREATE TABLE " + Quote(name))
		sizes = query("SELECT ENGINE, TABLE_ROWS, DATA_LENGTH FROM information_schema.TABLES" + where)
		columns = query(`SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, IS_NULLABLE, CHARACTER_OCTET_LENGTH, NUMERIC_PRECISION,
			COALESCE(NUMERIC_SCALE, DATETIME_PRECISION), CHARACTER_SET_NAME, COLUMN_KEY
			FROM information_schema.COLUMNS` + where + " ORDER BY ORDINAL_POSITION")
		key = query("SELECT COLUMN_NAME, SUB_PART, COLLATION FROM information_schema.STATISTICS" + where +
			" AND INDEX_NAME = 'PRIMARY' ORDER BY SEQ_IN_INDEX")
		query("COMMIT")
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(sizes) == 0 || len(created) == 0 {
		return nil, Unsupported("the catalog does not list it")
	}
	t := &Table{Name: name, Engine: sizes[0][0], Rows: number(sizes[0][1]), Bytes: number(sizes[0][2])}
	for _, match := range cascade.FindAllStringSubmatch(created[0][1], -1) {
		t.Cascades = append(t.Cascades, match[1])
	}
	for _, row := range columns {
		c, err := catalogColumn(row)
		if err != nil {
			return nil, err
		}
		if c.Charset, err = s.Charset(ctx, c.Type.Charset); err != nil {
			return nil, err
		}
		t.Columns = append(t.Columns, c)
	}
	return t, t.setKey(key)
}

// ErrNoKey reports a table without a primary key.
const ErrNoKey = Unsupported("it has no primary key, so its rows cannot be told apart; add one, or exclude the table")

func (t *Table) setKey(parts [][]string) error {
	if len(parts) == 0 {
		return ErrNoKey
	}
	for n, part := range parts {
		i := slices.IndexFunc(t.Columns, func(c column.Column) bool { return strings.EqualFold(c.Name, part[0]) })
		switch {
		case i < 0:
			return Unsupported(fmt.Sprintf("the catalog hides its key column %s; turn on show_gipk_in_create_table_and_information_schema", part[0]))
		case t.Columns[i].Type.Kind == column.Float:
			return Unsupported(fmt.Sprintf("its key column %s is a floating-point number, which cannot be a key of a Tarn table", part[0]))
		case part[1] == "" && len(t.order) == n: // an index on a prefix cannot order whole values
			t.order = append(t.order, keyPart{t.Columns[i], part[2] == "D"})
		}
		t.Key = append(t.Key, i)
	}
	return nil
}

var numberSizes = map[string]int64{"tinyint": 1, "smallint": 2, "mediumint": 3, "int": 4, "bigint": 8, "float": 4, "double": 8}

func catalogColumn(row []string) (column.Column, error) {
	dataType, fullType, octets, precision, scale := row[1], row[2], number(row[4]), number(row[5]), int(number(row[6]))
	c := column.Column{Name: row[0], Type: column.Type{Kind: column.Kind(dataType), Required: row[3] == "NO", Charset: row[7]}}
	t, unsigned := &c.Type, strings.Contains(fullType, " unsigned")
	switch dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		t.Kind, t.Size, t.Unsigned = column.Int, numberSizes[dataType], unsigned
	case "float", "double":
		t.Kind, t.Size = column.Float, numberSizes[dataType]
	case "decimal":
		t.Size, t.Scale, t.Unsigned = precision, scale, unsigned
	case "bit":
		t.Size = precision
	case "time", "datetime", "timestamp":
		t.Scale = scale
	case "date", "year", "json":
	case "char", "varchar", "tinytext", "text", "mediumtext", "longtext":
		t.Kind, t.Size, t.Padded = column.Text, octets, dataType == "char"
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob":
		t.Kind, t.Size, t.Padded, t.Charset = column.Binary, octets, dataType == "binary", ""
	case "enum", "set":
		for rest := fullType[len(dataType):]; strings.HasPrefix(rest[min(1, len(rest)):], "'"); {
			var label string
			label, rest = ddl.Unquote(rest[1:], true)
			c.Labels = append(c.Labels, label)
		}
		t.Size, t.Labels = int64(len(c.Labels)), column.HashLabels(c.Labels)
	case "geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection":
		t.Kind = column.Geometry
	default:
		return c, Unsupported(fmt.Sprintf("its column %s has the type %s, which is not supported", c.Name, dataType))
	}
	return c, nil
}
