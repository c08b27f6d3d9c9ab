package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/table"
)

// arrays converts rows with Arrow's own builders, which share no code with the table.
func (cs columns) arrays(rows []record) (arrays []arrow.Array) {
	for _, c := range cs {
		b := array.NewBuilder(memory.DefaultAllocator, c.dataType())
		for _, row := range rows {
			c.append(b, row.at(c.id))
		}
		arrays = append(arrays, b.NewArray())
	}
	return arrays
}

func (cs columns) batch(rows []record) arrow.RecordBatch {
	return array.NewRecordBatch(arrow.NewSchema(cs.fields(), nil), cs.arrays(rows), int64(len(rows)))
}

func (c column) append(builder array.Builder, value any) {
	if value == nil {
		builder.AppendNull()
		return
	}
	n, _ := value.(int64)
	switch b := builder.(type) {
	case *array.BooleanBuilder:
		b.Append(value.(bool))
	case *array.Int8Builder:
		b.Append(int8(n))
	case *array.Int16Builder:
		b.Append(int16(n))
	case *array.Int32Builder:
		b.Append(int32(n))
	case *array.Int64Builder:
		b.Append(n)
	case *array.Uint16Builder:
		b.Append(uint16(n))
	case *array.Uint32Builder:
		b.Append(uint32(n))
	case *array.Uint64Builder:
		b.Append(uint64(n))
	case *array.Float32Builder:
		b.Append(float32(value.(float64)))
	case *array.Float64Builder:
		b.Append(value.(float64))
	case *array.Decimal128Builder:
		b.Append(decimal128.FromI64(n))
	case *array.Date32Builder:
		b.Append(arrow.Date32(n))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(n))
	case *array.StringBuilder:
		b.Append(value.(string))
	case *extensions.UUIDBuilder:
		b.AppendBytes([16]byte([]byte(value.(string))))
	case interface{ Append([]byte) }:
		b.Append([]byte(value.(string)))
	case *array.StructBuilder:
		b.Append(true)
		for i, child := range c.children {
			child.append(b.FieldBuilder(i), value.(record).at(child.id))
		}
	case *array.MapBuilder:
		b.Append(true)
		for i, item := range value.(list) {
			c.item(i).append([]array.Builder{b.KeyBuilder(), b.ItemBuilder()}[i%2], item)
		}
	case *array.ListBuilder:
		b.Append(true)
		for _, item := range value.(list) {
			c.children[0].append(b.ValueBuilder(), item)
		}
	}
}

// rows reads the columns of a batch that the model has, by name.
func (cs columns) rows(batch arrow.RecordBatch) []record {
	s, rows := array.RecordToStructArray(batch), make([]record, batch.NumRows())
	for i := range rows {
		rows[i] = column{children: cs}.read(s, i).(record)
	}
	return rows
}

func (c column) read(from arrow.Array, i int) any {
	if from.IsNull(i) {
		return nil
	}
	switch a := from.(type) {
	case array.ExtensionArray:
		return c.read(a.Storage(), i)
	case *array.Boolean:
		return a.Value(i)
	case *array.Int8:
		return int64(a.Value(i))
	case *array.Int16:
		return int64(a.Value(i))
	case *array.Int32:
		return int64(a.Value(i))
	case *array.Int64:
		return a.Value(i)
	case *array.Uint16:
		return int64(a.Value(i))
	case *array.Uint32:
		return int64(a.Value(i))
	case *array.Uint64:
		return int64(a.Value(i))
	case *array.Float32:
		return float64(a.Value(i))
	case *array.Float64:
		return a.Value(i)
	case *array.Decimal128:
		return int64(a.Value(i).LowBits())
	case *array.Date32:
		return int64(a.Value(i))
	case *array.Timestamp:
		return int64(a.Value(i))
	case *array.String:
		return a.Value(i)
	case interface{ Value(int) []byte }:
		return string(a.Value(i))
	case *array.Struct:
		t, last := a.DataType().(*arrow.StructType), 0
		for _, child := range c.children {
			last = max(last, child.id)
		}
		row := make(record, last+1)
		for _, child := range c.children {
			if at, ok := t.FieldIdx(child.name); ok {
				row[child.id] = child.read(a.Field(at), i)
			}
		}
		return row
	case *array.Map:
		items := list{}
		for at, end := a.ValueOffsets(i); at < end; at++ {
			items = append(items, c.children[0].read(a.Keys(), int(at)), c.children[1].read(a.Items(), int(at)))
		}
		return items
	case *array.List:
		items := list{}
		for at, end := a.ValueOffsets(i); at < end; at++ {
			items = append(items, c.children[0].read(a.ListValues(), int(at)))
		}
		return items
	}
	return "a value of type " + from.DataType().String()
}

// literal gives a flat value the form that filters and updates take.
func (c column) literal(value any) any {
	switch v := value.(type) {
	case string:
		if c.flat.ID() != arrow.STRING {
			return []byte(v)
		}
	case int64:
		if t, ok := c.flat.(*arrow.Decimal128Type); ok {
			return table.Text(decimal128.FromI64(v).ToString(t.Scale))
		} else if c.isTime() {
			return c.time(v)
		}
	}
	return value
}

func (c column) isTime() bool {
	return c.flat != nil && (c.flat.ID() == arrow.TIMESTAMP || c.flat.ID() == arrow.DATE32)
}

func (c column) tick() time.Duration {
	if t, ok := c.flat.(*arrow.TimestampType); ok {
		return t.Unit.Multiplier()
	}
	return 24 * time.Hour
}

func (c column) time(ticks int64) time.Time { return time.Unix(0, ticks*int64(c.tick())).UTC() }

func (c column) ticks(t time.Time) int64 { return t.UnixNano() / int64(c.tick()) }

// period returns the start of the time partition that holds a value, and of the next.
func (c column) period(ticks int64, unit table.TimeUnit) (from, to int64) {
	at := c.time(ticks)
	parts := []int{at.Year(), int(at.Month()), at.Day(), at.Hour()}
	level := slices.Index([]table.TimeUnit{table.Year, table.Month, table.Day, table.Hour}, unit)
	copy(parts[level+1:], []int{0, 1, 1, 0}[level+1:])
	start := func() int64 {
		return c.ticks(time.Date(parts[0], time.Month(parts[1]), parts[2], parts[3], 0, 0, 0, time.UTC))
	}
	from = start()
	parts[level]++
	return from, start()
}

func describe(fields []arrow.Field) string {
	parts := make([]string, len(fields))
	for i, f := range fields {
		parts[i] = fmt.Sprintf("%s:%s", f.Name, table.FormatType(f.Type))
	}
	return strings.Join(parts, " ")
}
