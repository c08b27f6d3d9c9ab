package output

import (
	"bufio"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/rivo/uniseg"

	"github.com/tarn-table/tarn/cmd/tarn/internal/jsonl"
	"github.com/tarn-table/tarn/cmd/tarn/internal/terminal"
)

const (
	// pageRows are measured before any is written. Columns only ever widen.
	pageRows = 1000
	// maxWidth keeps one long value from padding all the others.
	maxWidth = 60
)

var padding = strings.Repeat(" ", maxWidth)

// A grid writes rows as aligned text, for people.
type grid struct {
	out *bufio.Writer
	// text holds the page's cells end to end, row by row.
	text    []byte
	cells   []cell
	widths  []int
	numeric []bool
}

type cell struct{ bytes, width int }

func newGrid(out *bufio.Writer, schema *arrow.Schema) *grid {
	g := &grid{out: out, widths: make([]int, schema.NumFields())}
	for i, f := range schema.Fields() {
		id := f.Type.ID()
		g.add(i, []byte(f.Name))
		g.numeric = append(g.numeric, arrow.IsInteger(id) || arrow.IsFloating(id) || arrow.IsDecimal(id))
	}
	return g
}

func (g *grid) Write(batch arrow.RecordBatch) error {
	formats := make([]jsonl.Formatter, batch.NumCols())
	for i, column := range batch.Columns() {
		formats[i] = jsonl.ValueFormatter(column)
	}
	var scratch []byte
	for row := range int(batch.NumRows()) {
		for i, column := range batch.Columns() {
			if texts, ok := column.(*array.String); ok && texts.IsValid(row) {
				scratch = append(scratch[:0], texts.Value(row)...)
				g.add(i, scratch)
			} else if scratch = formats[i](scratch[:0], row); scratch[0] == '"' {
				g.add(i, scratch[1:len(scratch)-1])
			} else {
				g.add(i, scratch)
			}
		}
		if len(g.cells) >= pageRows*len(g.widths) {
			if err := g.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

// add appends a cell to the page, and widens its column to fit.
func (g *grid) add(column int, value []byte) {
	c := cell{len(value), len(value)}
	if printable(value) == len(value) {
		g.text = append(g.text, value...)
	} else {
		escaped := terminal.Escape(string(value))
		start := len(g.text)
		g.text = append(g.text, escaped...)
		c = cell{len(escaped), width(g.text[start:])}
	}
	g.cells, g.widths[column] = append(g.cells, c), min(max(g.widths[column], c.width), maxWidth)
}

// Close writes the page so far.
func (g *grid) Close() error {
	text, last := g.text, len(g.widths)-1
	for row := range slices.Chunk(g.cells, max(len(g.widths), 1)) {
		line := g.out.AvailableBuffer()
		for i, c := range row {
			before, after := "", padding[:max(g.widths[i]-c.width, 0)]
			if g.numeric[i] {
				before, after = after, before
			}
			if line, text = append(append(line, before...), text[:c.bytes]...), text[c.bytes:]; i < last {
				line = append(append(line, after...), "  "...)
			}
		}
		g.out.Write(append(line, '\n')) //nolint:errcheck // Flush reports it
	}
	g.text, g.cells = g.text[:0], g.cells[:0]
	return g.out.Flush()
}

// printable returns how many bytes of printable ASCII the text starts with.
func printable(text []byte) int {
	for i, b := range text {
		if b < ' ' || b > '~' {
			return i
		}
	}
	return len(text)
}

// width measures escaped text, but only as far as maxWidth, past which nothing is padded.
func width(text []byte) (total int) {
	for len(text) > 0 && total < maxWidth {
		// The last of a run of ASCII may combine with what follows.
		plain := max(printable(text)-1, 0)
		_, rest, cluster, _ := uniseg.FirstGraphemeCluster(text[plain:], -1)
		text, total = rest, total+plain+cluster
	}
	return total
}
