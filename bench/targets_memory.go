package main

import (
	"fmt"
	"time"

	"github.com/tarn-table/tarn/bench/workload"
)

const defaultBudgetMiB = 1024

// inChild is a table that other processes write with default options, so that
// their memory is Tarn's alone.
type inChild struct {
	*suite
	layout layout
	dir    string
	model  *workload.Model
	load   cost
}

func (s *suite) startChild() *process {
	p := s.startTarn("default", 2*time.Hour)
	s.cleanups = append(s.cleanups, p.stop)
	return p
}

// loadInChild loads a table in one commit, from rows that are generated as they are read.
func (s *suite) loadInChild(l layout) *inChild {
	c := &inChild{suite: s, layout: l, dir: place(s.folder(), "table"), model: workload.NewModel(l.shape, l.rows)}
	p := s.startChild()
	p.ask(request{Op: "generate", Shape: l.shape, Table: layoutOf(c.dir, l.shape, l.rows)})
	c.load = p.cost(request{Op: "load"})
	p.ask(request{Op: "close"})
	return c
}

// upsert opens the table in a new process, and returns it after some batches.
func (c *inChild) upsert() (*process, cost) {
	p, file := c.startChild(), place(c.folder(), "batch.parquet")
	settle(c.dir)
	readFiles(c.dir, indexFiles(c.dir))
	p.ask(request{Op: "open", Table: layoutOf(c.dir, c.layout.shape, c.layout.rows)})
	var costs []cost
	for range batches {
		writePlain(file, readerOf(c.model.Next(c.batch)))
		p.ask(request{Op: "stage", File: file})
		p.ask(request{Op: "trim"}) // The Parquet reader's garbage is not Tarn's.
		costs = append(costs, p.cost(request{Op: "upsert"}))
	}
	return p, typical(costs)
}

// finish closes the table in the child, and checks it here.
func (c *inChild) finish(p *process) *subject {
	p.ask(request{Op: "close"})
	t := c.open(c.dir, c.layout, c.model, manual)
	t.verify()
	return t
}

func withinBudget(name string, c cost) figure {
	return mebibytes(name, c.PeakBytes).against("budget", defaultBudgetMiB).atMost(1.5)
}

func (s *suite) memory() []figure {
	child := s.loadInChild(s.reference)
	p, upsert := child.upsert()
	scan, compact := p.cost(request{Op: "scan"}), p.cost(request{Op: "compact"})
	child.finish(p)
	return []figure{withinBudget("load", child.load), withinBudget("upsert", upsert), withinBudget("scan", scan), withinBudget("compaction", compact)}
}

func (s *suite) growth() []figure {
	measure := func(l layout) (load, upsert cost, changes func() float64) {
		child := s.loadInChild(l)
		p, upsert := child.upsert()
		return child.load, upsert, child.finish(p).changeReader(s.batch)
	}
	large := s.reference
	large.rows *= 10
	_, small, smallChanges := measure(s.reference)
	load, upsert, largeChanges := measure(large)
	changes, baseline := alternated(9, largeChanges, smallChanges)
	at, against := fmt.Sprintf(" at %v rows", count(large.rows)), fmt.Sprintf("at %v", count(s.reference.rows))
	return []figure{
		seconds("upsert"+at, upsert.Seconds).against(against, small.Seconds).atMost(2),
		mebibytes("upsert's peak memory"+at, upsert.PeakBytes).against(against, float64(small.PeakBytes)/(1<<20)).atMost(sameWithin),
		seconds("changes"+at, changes).against(against, baseline).atMost(1.5),
		seconds("load, with generating,"+at, load.Seconds),
		withinBudget("load's peak memory"+at, load),
	}
}
