package binlog

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
)

// TableMap is a table as it was when some rows changed. The binlog repeats it
// before each statement; a Stream returns the same one while it is unchanged.
type TableMap struct {
	Name ddl.Table
	raw  []byte
}

func tableID(body []byte) uint64 { return le.Uint64(body) & (1<<48 - 1) }

func (s *Stream) mapTable(raw []byte) {
	const header = replication.EventHeaderSize
	body := raw[header:]
	id := tableID(body)
	if known := s.tables[id]; known != nil && bytes.Equal(known.raw[header:], body) {
		return
	}
	database := body[9:][:body[8]]
	rest := body[9+len(database)+1:]
	s.tables[id] = &TableMap{ddl.Table{Database: string(database), Name: string(rest[1:][:rest[0]])}, slices.Clone(raw)}
}

// Define decodes the definition in a table map of the stream's current file.
func (s *Stream) Define(m *TableMap) (*column.Definition, error) {
	raw := slices.Clone(m.raw)
	if s.checksum {
		raw = append(raw, make([]byte, replication.BinlogChecksumLength)...)
	}
	le.PutUint32(raw[9:], uint32(len(raw)))
	parser := replication.NewBinlogParser()
	if _, err := parser.Parse(s.format); err != nil {
		return nil, errMalformed
	}
	parsed, err := parser.Parse(raw)
	if err != nil {
		return nil, errMalformed
	}
	e := parsed.Event.(*replication.TableMapEvent)
	if len(e.ColumnName) == 0 {
		return nil, source.Unsupported("a change was logged without its columns' names; binlog_row_metadata must stay FULL")
	}
	if len(e.PrimaryKey) == 0 {
		return nil, source.ErrNoKey
	}
	d := &column.Definition{}
	for _, i := range e.PrimaryKey {
		d.Key = append(d.Key, int(i))
	}
	unsigned, collations, labelCollations := e.UnsignedMap(), e.CollationMap(), e.EnumSetCollationMap()
	enums, sets := e.EnumStrValueMap(), e.SetStrValueMap()
	for i, name := range e.ColumnNameString() {
		c, ok := storedColumn(e.ColumnType[i], int(e.ColumnMeta[i]))
		if !ok {
			return nil, source.Unsupported(fmt.Sprintf("its column %s has the binlog type %d, which is not supported", name, e.ColumnType[i]))
		}
		_, nullable := e.Nullable(i)
		c.Name, c.Type.Required = name, !nullable
		switch c.Type.Kind {
		case column.Int, column.Decimal:
			c.Type.Unsigned = unsigned[i]
		case column.Text:
			err = s.setCharset(&c, collations[i], nil)
		case column.Enum:
			err = s.setCharset(&c, labelCollations[i], enums[i])
		case column.Set:
			err = s.setCharset(&c, labelCollations[i], sets[i])
		}
		if err != nil {
			return nil, err
		}
		d.Columns = append(d.Columns, c)
	}
	return d, nil
}

func (s *Stream) setCharset(c *column.Column, collation uint64, labels []string) (err error) {
	if c.Type.Charset, c.Charset, err = s.charset(collation); err != nil {
		return err
	}
	for _, label := range labels {
		if c.Charset != nil {
			label = string(c.Charset(nil, []byte(label)))
		}
		c.Labels = append(c.Labels, label)
	}
	if labels != nil {
		c.Type.Size, c.Type.Labels = int64(len(labels)), column.HashLabels(c.Labels)
	} else if c.Type.Charset == "binary" {
		c.Type.Kind, c.Type.Charset = column.Binary, ""
	}
	return nil
}

var plainTypes = map[byte]column.Type{
	mysql.MYSQL_TYPE_TINY:     {Kind: column.Int, Size: 1},
	mysql.MYSQL_TYPE_SHORT:    {Kind: column.Int, Size: 2},
	mysql.MYSQL_TYPE_INT24:    {Kind: column.Int, Size: 3},
	mysql.MYSQL_TYPE_LONG:     {Kind: column.Int, Size: 4},
	mysql.MYSQL_TYPE_LONGLONG: {Kind: column.Int, Size: 8},
	mysql.MYSQL_TYPE_FLOAT:    {Kind: column.Float, Size: 4},
	mysql.MYSQL_TYPE_DOUBLE:   {Kind: column.Float, Size: 8},
	mysql.MYSQL_TYPE_YEAR:     {Kind: column.Year},
	mysql.MYSQL_TYPE_DATE:     {Kind: column.Date},
}

// storedColumn interprets a column's type code and the two bytes that qualify it.
func storedColumn(code byte, meta int) (c column.Column, ok bool) {
	high, low := meta>>8, meta&0xff
	text := func(size int, padded bool) {
		c.Type, c.Width = column.Type{Kind: column.Text, Size: int64(size), Padded: padded}, 1+min(size>>8, 1)
	}
	switch code {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		c.Type = column.Type{Kind: column.Decimal, Size: int64(high), Scale: low}
	case mysql.MYSQL_TYPE_BIT:
		c.Type = column.Type{Kind: column.Bit, Size: int64(8*high + low)}
	case mysql.MYSQL_TYPE_TIME2:
		c.Type = column.Type{Kind: column.Time, Scale: meta}
	case mysql.MYSQL_TYPE_DATETIME2:
		c.Type = column.Type{Kind: column.DateTime, Scale: meta}
	case mysql.MYSQL_TYPE_TIMESTAMP2:
		c.Type = column.Type{Kind: column.Timestamp, Scale: meta}
	case mysql.MYSQL_TYPE_VARCHAR:
		text(meta, false)
	case mysql.MYSQL_TYPE_BLOB:
		c.Type, c.Width = column.Type{Kind: column.Text, Size: 1<<(8*meta) - 1}, meta
	case mysql.MYSQL_TYPE_JSON:
		c.Type.Kind, c.Width = column.JSON, meta
	case mysql.MYSQL_TYPE_GEOMETRY:
		c.Type.Kind, c.Width = column.Geometry, meta
	case mysql.MYSQL_TYPE_STRING:
		switch byte(high) {
		case mysql.MYSQL_TYPE_ENUM:
			c.Type.Kind, c.Width = column.Enum, low
		case mysql.MYSQL_TYPE_SET:
			c.Type.Kind, c.Width = column.Set, low
		default: // two more bits of a CHAR's length hide, inverted, in its type
			text(low|(high&0x30^0x30)<<4, true)
		}
	default:
		c.Type = plainTypes[code]
	}
	return c, c.Type.Kind != ""
}
