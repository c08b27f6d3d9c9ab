package jsonl

import (
	"io"
	"iter"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// UnknownColumn is the Reason of an Error about a field that the schema lacks.
const UnknownColumn = "the table has no such column"

const (
	absentPrefix = "_absent."
	// opColumn needs no marks: a null in it already stands for the default.
	opColumn = "_op"
	// batchBytes bounds the slots that short lines of a wide schema can take.
	batchBytes = 16 << 20
	maxWorkers = 8
)

// A Batch holds the rows of some consecutive lines.
type Batch struct {
	// Rows lacks the nullable columns that none of the lines has. Any other column
	// that some lines lack is followed by a bool column "_absent.<name>" that marks
	// them, so that a table can refuse a missing key row by row.
	Rows arrow.RecordBatch
	// Lines holds the number of each row's line.
	Lines []int64
}

// Read parses the input as rows of the given columns, which have the types of a
// table. A column of the null type stands for a field that is passed over.
//
// A bad line ends the sequence with an *Error, unless reject is set and returns
// nil for it. Chunks of lines are parsed in parallel, and delivered in order.
func Read(input io.Reader, columns []arrow.Field, reject func(*Error) error) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		rowType := arrow.StructOf(columns...)
		var queue []chan parsed
		deliver := func(keep int) bool {
			for ; len(queue) > keep; queue = queue[1:] {
				result := <-queue[0]
				if err := result.report(reject); err != nil {
					yield(Batch{}, err)
					return false
				}
				if len(result.Lines) > 0 && !yield(result.Batch, nil) {
					return false
				}
			}
			return true
		}
		for c, err := range chunks(input, max(batchBytes/newColumn("", rowType).slotBytes(), 1)) {
			if err != nil {
				if deliver(0) {
					yield(Batch{}, err)
				}
				return
			}
			result := make(chan parsed, 1)
			go func() { result <- parse(c, rowType, reject != nil) }()
			if queue = append(queue, result); !deliver(min(runtime.GOMAXPROCS(0), maxWorkers)) {
				return
			}
		}
		deliver(0)
	}
}

// slotBytes returns about what one null takes.
func (c *column) slotBytes() int {
	size := max(c.width, 4)
	for _, child := range c.children {
		size += child.slotBytes()
	}
	return size
}

type parsed struct {
	Batch
	bad []*Error
}

func (p parsed) report(reject func(*Error) error) error {
	for _, bad := range p.bad {
		if reject == nil {
			return bad
		}
		if err := reject(bad); err != nil {
			return err
		}
	}
	return nil
}

func parse(c chunk, rowType *arrow.StructType, keepGoing bool) (result parsed) {
	rows := newColumn("", rowType)
	result.Lines = make([]int64, 0, c.lines)
	c.each(rows.readFields, func(line int64, bad *Error) bool {
		if bad != nil {
			rows.truncate(len(result.Lines))
			result.bad = append(result.bad, bad)
			return keepGoing
		}
		if result.Lines = append(result.Lines, line); len(result.Lines) == sampleRows {
			rows.reserve(c.lines, len(c.text))
		}
		return true
	})
	result.Rows = rows.batch(rowType, len(result.Lines))
	return result
}

const sampleRows = 32

// reserve makes room for a chunk whose lines are like the first sampleRows.
func (c *column) reserve(lines, textBytes int) {
	for _, child := range c.children {
		if len(child.states) > 0 {
			child.states = slices.Grow(child.states, lines)
			size := child.width * lines
			if child.offsets != nil {
				child.offsets = slices.Grow(child.offsets, lines)
				size = min(len(child.values)/sampleRows*lines*9/8, textBytes)
			}
			child.values = slices.Grow(child.values, size)
		}
	}
}

func (c *column) batch(rowType *arrow.StructType, n int) arrow.RecordBatch {
	var fields []arrow.Field
	var arrays []arrow.Array
	emit := func(name string, data arrow.ArrayData) {
		fields = append(fields, arrow.Field{Name: name, Type: data.DataType(), Nullable: true})
		arrays = append(arrays, array.MakeFromData(data))
	}
	for i, child := range c.children {
		seen := slices.ContainsFunc(child.states, func(state byte) bool { return state != absent })
		if child.id == arrow.NULL || !seen && rowType.Field(i).Nullable {
			continue
		}
		emit(child.name, child.finish(n))
		if child.name != opColumn && slices.Contains(child.states, absent) {
			marks, _ := bitmap(child.states, absent)
			emit(absentPrefix+child.name, array.NewData(arrow.FixedWidthTypes.Boolean, n, []*memory.Buffer{nil, marks}, nil, 0, 0))
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(n))
}
