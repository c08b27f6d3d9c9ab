package main

import (
	"fmt"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/bench/workload"
)

// inputs are the Parquet files that every system gets for one scenario, and what
// each must answer.
type inputs struct {
	scenario
	rows      int64
	base      string
	batches   []string
	batchRows int64
	sample    string // the rows to get

	table, changed workload.Digest
	sampled        arrow.RecordBatch
}

// inputsFor writes a scenario's files, once in a run.
func (c *comparison) inputsFor(s scenario, rows int64, batches int) *inputs {
	name := fmt.Sprintf("%s-%d-%d", s.name, rows, batches)
	if in, ok := c.inputs[name]; ok {
		return in
	}
	write := func(name string, rows func() array.RecordReader) string {
		path := place(c.scratch, "inputs/"+name+".parquet")
		if _, err := os.Stat(path); err != nil {
			writePlain(path, rows())
		}
		return path
	}
	in, model := &inputs{scenario: s, rows: rows}, workload.NewModel(s.shape, rows)
	in.base = write(fmt.Sprintf("%v-%d", s.shape, rows), func() array.RecordReader { return s.shape.Reader(0, rows) })
	for i := range batches {
		batch := model.Next(s.mix)
		in.batches = append(in.batches, write(fmt.Sprintf("%s-batch-%d", name, i), func() array.RecordReader { return readerOf(batch) }))
		in.batchRows, in.changed = batch.NumRows(), workload.DigestOf(batch)
	}
	in.sampled = model.Sample(min(500, rows/100))
	in.sample = write(name+"-sample", func() array.RecordReader { return readerOf(in.sampled) })
	if _, ok := c.loaded[in.base]; !ok {
		c.loaded[in.base] = s.shape.Loaded(rows)
	}
	in.table = model.Digest(c.loaded[in.base])
	c.inputs[name] = in
	return in
}
