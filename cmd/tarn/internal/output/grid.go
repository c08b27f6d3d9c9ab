package output

import (
	"bufio"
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

// A grid writes rows as aligned text, for people.
type grid struct {
	out     *bufio.Writer
	page    [][]string
	widths  []int
	numeric []bool
}

func newGrid(out *bufio.Writer, schema *arrow.Schema) *grid {
	g := &grid{out: out, page: make([][]string, 1), widths: make([]int, schema.NumFields())}
	for _, f := range schema.Fields() {
		id := f.Type.ID()
		g.page[0] = append(g.page[0], terminal.Escape(f.Name))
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
		cells := make([]string, len(formats))
		for i, column := range batch.Columns() {
			if texts, ok := column.(*array.String); ok && texts.IsValid(row) {
				cells[i] = terminal.Escape(texts.Value(row))
			} else {
				scratch = formats[i](scratch[:0], row)
				cells[i] = terminal.Escape(strings.Trim(string(scratch), `"`))
			}
		}
		if g.page = append(g.page, cells); len(g.page) >= pageRows {
			if err := g.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close writes the page so far.
func (g *grid) Close() error {
	for _, cells := range g.page {
		for i, cell := range cells {
			g.widths[i] = min(max(g.widths[i], width(cell)), maxWidth)
		}
	}
	for _, cells := range g.page {
		for i, cell := range cells {
			before, after := "", strings.Repeat(" ", max(g.widths[i]-width(cell), 0))
			if g.numeric[i] {
				before, after = after, before
			}
			if after += "  "; i == len(cells)-1 {
				after = "\n"
			}
			g.out.WriteString(before + cell + after) //nolint:errcheck // Flush reports it
		}
	}
	g.page = g.page[:0]
	return g.out.Flush()
}

func width(cell string) int {
	if strings.ContainsFunc(cell, func(r rune) bool { return r > '~' }) {
		return uniseg.StringWidth(cell)
	}
	return len(cell)
}
