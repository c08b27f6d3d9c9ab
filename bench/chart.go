package main

import (
	"bytes"
	"cmp"
	"fmt"
	"html"
	"slices"
)

// The chart's geometry, in pixels.
const (
	panelWidth, nameWidth, barWidth = 440, 100, 260
	lineHeight, margin              = 19, 16
)

type bar struct {
	system  system
	seconds float64
}

// drawChart draws a panel of bars for each operation of the reference workload, at
// the largest size that was run. The scales are linear, and each panel has its own.
func drawChart(r *results) []byte {
	fields := fieldsOf(r.Peers)
	largest := func(workload string) field {
		if i := slices.IndexFunc(fields, func(f field) bool { return f[0].Workload == workload }); i >= 0 {
			return fields[i]
		}
		return nil
	}
	reference := largest(referenceScenario)
	if reference == nil {
		abortf("the chart needs a run of the reference workload")
	}
	titles := map[string]string{
		opLoad: "Load", opWrite: fmt.Sprintf("Upsert of %v rows", count(reference[0].BatchRows)),
		opWriteScan: "Upsert, then a full scan", opScan: "Scan after the upserts", opChanges: "Changes of one upsert", opGet: "Point get",
	}
	var body bytes.Buffer
	top, bottom := margin+2*lineHeight, 0
	for i, op := range operations {
		from := reference
		if op == opChanges {
			from = largest(changeFeed)
		}
		if i > 0 && i%2 == 0 {
			top = bottom + lineHeight
		}
		if len(from) > 0 {
			title := fmt.Sprintf("%s (table of %v rows)", titles[op], count(from[0].Rows))
			bottom = max(bottom, drawPanel(&body, margin+i%2*panelWidth, top, title, from.bars(op)))
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#222">
<title>Time of each operation, in Tarn and its peers</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%[3]d" y="%[4]d" fill="#555">Time; shorter is better. %[5]s</text>
%[6]s</svg>
`, 2*(panelWidth+margin), bottom+margin, margin, margin+lineHeight/2, html.EscapeString(r.Machine), body.Bytes())
}

// bars returns the times of an operation, the shortest first.
func (f field) bars(op string) (bars []bar) {
	for _, run := range f {
		if c, ok := run.timeOf(op); ok && run.shown() {
			bars = append(bars, bar{systemNamed(run.System), c.Seconds})
		}
	}
	slices.SortFunc(bars, func(a, b bar) int { return cmp.Compare(a.seconds, b.seconds) })
	return bars
}

// drawPanel returns where the panel ends.
func drawPanel(out *bytes.Buffer, x, y int, title string, bars []bar) int {
	fmt.Fprintf(out, `<text x="%d" y="%d" font-size="13" font-weight="bold">%s</text>`+"\n", x, y+lineHeight/2, title)
	for _, b := range bars {
		y += lineHeight
		colour, length := "#a3adb8", max(1, barWidth*b.seconds/bars[len(bars)-1].seconds)
		if b.system.is(isTarn) {
			colour = "#0b7285"
		}
		fmt.Fprintf(out, `<text x="%d" y="%d" text-anchor="end">%s</text>`, x+nameWidth-6, y+11, html.EscapeString(b.system.name))
		fmt.Fprintf(out, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, x+nameWidth, y, length, colour)
		fmt.Fprintf(out, `<text x="%.1f" y="%d">%s</text>`+"\n", float64(x+nameWidth+5)+length, y+11, quantity(b.seconds, "s"))
	}
	return y + lineHeight
}
