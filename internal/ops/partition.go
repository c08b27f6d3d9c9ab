package ops

import (
	"fmt"
	"math"
	"math/big"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/internal/schema"
)

const (
	secondsInDay = 24 * 60 * 60
	// nullFolder is the name that engines which parse folders read as null.
	nullFolder = "__HIVE_DEFAULT_PARTITION__"
	// maxFolderPart keeps a name and a value together under a file system's 255 bytes.
	maxFolderPart = 100
)

var timeFolders = map[string]string{"year": "2006", "month": "2006-01", "day": "2006-01-02", "hour": "2006-01-02-15"}

// Partitions encodes the partition of each row. A time partition is the number
// of whole units since 1970 in UTC. The list is empty for an unpartitioned table.
func (l *Layout) Partitions(byPosition []arrow.Array, rows int) (keys.List, error) {
	parts := make([]arrow.Array, len(l.Partition))
	for i, at := range l.Partition {
		if parts[i] = byPosition[at]; parts[i] == nil {
			parts[i] = columns.Nulls(l.Schema.Field(at).Type, rows)
		}
		if unit := l.Config.Partition[i].Unit; unit != "" {
			parts[i] = timeUnits(parts[i], unit)
		}
	}
	return keys.EncodeTuple(parts)
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

func ticksInSecond(t *arrow.TimestampType) int64 { return int64(time.Second / t.Unit.Multiplier()) }

// Seconds returns a function that reads a date or timestamp column as Unix seconds.
func Seconds(column arrow.Array) func(row int) int64 {
	if dates, ok := column.(*array.Date32); ok {
		return func(row int) int64 { return int64(dates.Value(row)) * secondsInDay }
	}
	stamps := column.(*array.Timestamp).TimestampValues()
	ticks := ticksInSecond(column.DataType().(*arrow.TimestampType))
	return func(row int) int64 { return floorDiv(int64(stamps[row]), ticks) }
}

func timeUnits(column arrow.Array, unit string) arrow.Array {
	units := array.NewInt64Builder(memory.DefaultAllocator)
	units.Reserve(column.Len())
	seconds := Seconds(column)
	for row := range column.Len() {
		switch {
		case column.IsNull(row):
			units.UnsafeAppendBoolToBitmap(false)
		case unit == "hour":
			units.UnsafeAppend(floorDiv(seconds(row), 3600))
		case unit == "day":
			units.UnsafeAppend(floorDiv(seconds(row), secondsInDay))
		default:
			year, month, _ := time.Unix(seconds(row), 0).UTC().Date()
			if unit == "year" {
				units.UnsafeAppend(int64(year - 1970))
			} else {
				units.UnsafeAppend(int64(year-1970)*12 + int64(month-1))
			}
		}
	}
	return units.NewArray()
}

func unitStart(unit string, n int64) time.Time {
	switch unit {
	case "hour":
		return time.Unix(n*3600, 0).UTC()
	case "day":
		return time.Unix(n*secondsInDay, 0).UTC()
	case "year":
		n *= 12
	}
	return time.Date(1970+int(n/12), time.Month(1+n%12), 1, 0, 0, 0, 0, time.UTC)
}

// PartitionValues decodes a partition into one array of length 1 for each level.
func (l *Layout) PartitionValues(partition []byte) ([]arrow.Array, error) {
	types := make([]arrow.DataType, len(l.Partition))
	for i, at := range l.Partition {
		if types[i] = arrow.PrimitiveTypes.Int64; l.Config.Partition[i].Unit == "" {
			types[i] = l.Schema.Field(at).Type
		}
	}
	return keys.DecodeTuple(types, partition)
}

// PartitionName returns a partition's folder, such as "city=Oslo/at_day=2024-05-01".
// Two partitions may share one, since no reader of Tarn's parses it.
func (l *Layout) PartitionName(partition []byte) (string, error) {
	values, err := l.PartitionValues(partition)
	levels := make([]string, len(values))
	for i, value := range values {
		name, unit, text := l.Schema.Field(l.Partition[i]).Name, l.Config.Partition[i].Unit, nullFolder
		switch {
		case value.IsNull(0):
		case unit == "":
			text = escapeFolder(schema.FormatValue(value, 0))
		default:
			text = unitStart(unit, value.(*array.Int64).Value(0)).Format(timeFolders[unit])
		}
		if unit != "" {
			name += "_" + unit
		}
		levels[i] = escapeFolder(name) + "=" + text
	}
	return strings.Join(levels, "/"), err
}

func escapeFolder(text string) string {
	var out []byte
	for i := 0; i < len(text) && len(out) < maxFolderPart; i++ {
		c := text[i]
		innerDot := c == '.' && i > 0 && i < len(text)-1 && text[i-1] != '.' && len(out) < maxFolderPart-1
		if c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '-' || c == '_' || innerDot {
			out = append(out, c)
		} else {
			out = fmt.Appendf(out, "%%%02X", c)
		}
	}
	return string(out)
}

// PartitionExtent returns, by position, the least and then the greatest value
// that each partition column can have in a partition. Other columns are nil.
func (l *Layout) PartitionExtent(partition []byte) ([]arrow.Array, error) {
	values, err := l.PartitionValues(partition)
	if err != nil {
		return nil, err
	}
	extent := make([]arrow.Array, l.Schema.Len())
	for i, at := range l.Partition {
		t, unit := l.Schema.Field(at).Type, l.Config.Partition[i].Unit
		if values[i].IsNull(0) {
			extent[at] = columns.Nulls(t, 2)
		} else if unit != "" {
			n := values[i].(*array.Int64).Value(0)
			extent[at] = timeExtent(t, unitStart(unit, n).Unix(), unitStart(unit, n+1).Unix())
		} else if extent[at], err = columns.Take(values[i], []int32{0, 0}); err != nil {
			return nil, err
		}
	}
	return extent, nil
}

// timeExtent returns the first and last value of type t in a span of seconds.
func timeExtent(t arrow.DataType, from, to int64) arrow.Array {
	var values []byte
	if stamp, ok := t.(*arrow.TimestampType); ok {
		ticks := func(seconds, plus int64) int64 {
			n := big.NewInt(seconds)
			switch n.Mul(n, big.NewInt(ticksInSecond(stamp))).Add(n, big.NewInt(plus)); {
			case n.IsInt64():
				return n.Int64()
			case n.Sign() < 0:
				return math.MinInt64
			}
			return math.MaxInt64
		}
		values = arrow.GetBytes([]int64{ticks(from, 0), ticks(to, -1)})
	} else {
		values = arrow.GetBytes([]int32{int32(max(from/secondsInDay, math.MinInt32)), int32(min(to/secondsInDay-1, math.MaxInt32))})
	}
	return array.MakeFromData(array.NewData(t, 2, []*memory.Buffer{nil, memory.NewBufferBytes(values)}, nil, 0, 0))
}

// PartitionBounds returns, by position, what a partition says about its rows.
func (l *Layout) PartitionBounds(partition []byte) (map[int]keys.Bounds, error) {
	extent, err := l.PartitionExtent(partition)
	if err != nil {
		return nil, err
	}
	bounds := map[int]keys.Bounds{}
	for _, at := range l.Partition {
		if extent[at].IsNull(0) {
			bounds[at] = keys.Bounds{Rows: 1, Nulls: 1}
			continue
		}
		ends, err := keys.Values(extent[at])
		if err != nil {
			return nil, err
		}
		bounds[at] = keys.Bounds{Min: ends.At(0), Max: ends.At(1), Known: true, Rows: 1}
	}
	return bounds, nil
}
