package main

import (
	"slices"

	"github.com/tarn-table/tarn/bench/workload"
)

// trait is something about a system that decides what it is asked or compared with.
type trait int

const (
	isTarn   trait = 1 << iota
	isLake         // a lake format, as DuckDB's own file is not
	parquets       // keeps its rows in Parquet
	indexes        // its load builds a key index
	onSpark        // slow to start, so one process serves all workloads
	aside          // shown, but no part of any target
	optional       // runs only if named
)

// The features that some systems must be told of when the table is created.
const (
	changeFeed = "changes"
	deletes    = string(workload.Delete)
	patches    = string(workload.Patch)
)

// system is one set-up of Tarn or of a peer.
type system struct {
	name    string
	driver  string // NAME_driver.py; Tarn's is in this program
	variant string
	traits  trait
	needs   []string // the features that need a load of their own
	lacks   []string // the features that it does not have
}

func (s system) is(t trait) bool { return s.traits&t == t }

var systems = []system{
	{name: "tarn", variant: "default", traits: isTarn},
	{name: "tarn-counted", variant: countedVariant, traits: isTarn | aside},
	{name: "tarn-bucket", variant: bucketVariant, traits: isTarn | aside | optional},
	{name: "delta", driver: "delta", traits: isLake | parquets, needs: []string{changeFeed}},
	{name: "lance-index", driver: "lance", variant: "index", traits: isLake | indexes, needs: []string{changeFeed}},
	{name: "lance-plain", driver: "lance", variant: "plain", traits: isLake, needs: []string{changeFeed}},
	// A MemWAL put is no commit: other readers of the dataset do not see it, and it has no ordering column.
	{name: "lance-wal", driver: "lance", variant: "wal", traits: isLake | aside, lacks: []string{changeFeed, patches}},
	{name: "duckdb-index", driver: "duckdb", variant: "index", traits: indexes, lacks: []string{changeFeed}},
	{name: "duckdb-plain", driver: "duckdb", variant: "plain", lacks: []string{changeFeed}},
	{name: "paimon", driver: "paimon", traits: isLake | parquets, needs: []string{deletes, patches}},
	{name: "hudi-record", driver: "hudi", variant: "record", traits: isLake | parquets | indexes | onSpark},
	{name: "hudi-bucket", driver: "hudi", variant: "bucket", traits: isLake | parquets | onSpark},
}

func systemNamed(name string) system {
	if i := slices.IndexFunc(systems, func(s system) bool { return s.name == name }); i >= 0 {
		return systems[i]
	}
	return system{name: name, traits: aside}
}

// scenario is a workload for all systems. Each differs from the reference in one thing.
type scenario struct {
	name    string
	shape   workload.Shape
	mix     workload.Mix
	feature string
}

const referenceScenario = "reference"

// scenarios lists those that share a load next to each other.
func scenarios() []scenario {
	vary := func(name string, change func(*scenario)) scenario {
		s := scenario{name: name, shape: workload.Reference, mix: workload.Mix{Op: workload.Upsert, Pick: workload.Uniform, Rows: 100_000}}
		change(&s)
		return s
	}
	return []scenario{
		vary(referenceScenario, func(*scenario) {}),
		vary("skewed", func(s *scenario) { s.mix.Pick = workload.Skewed }),
		vary("recent", func(s *scenario) { s.mix.Pick = workload.Recent }),
		vary("batch-100", func(s *scenario) { s.mix.Rows = 100 }),
		vary("batch-10k", func(s *scenario) { s.mix.Rows = 10_000 }),
		vary("batch-1M", func(s *scenario) { s.mix.Rows = 1_000_000 }),
		vary("changes", func(s *scenario) { s.feature = changeFeed }),
		vary("deletes", func(s *scenario) { s.mix.Op, s.feature = workload.Delete, deletes }),
		vary("partial", func(s *scenario) { s.mix.Op, s.feature = workload.Patch, patches }),
		vary("ascending", func(s *scenario) { s.shape.Keys = workload.Ascending }),
		vary("composite", func(s *scenario) { s.shape.Keys = workload.Composite }),
		vary("narrow", func(s *scenario) { s.shape.Width = workload.Narrow }),
		vary("wide", func(s *scenario) { s.shape.Width = workload.Wide }),
		vary("partitioned", func(s *scenario) { s.shape.Origins = 100 }),
	}
}

// rowsOf returns the size of the scenario's table in a run of the given size.
// The wide table has fewer rows, to fit in memory.
func (s scenario) rowsOf(rows int64) int64 {
	if s.shape.Width == workload.Wide {
		return rows / 5
	}
	return rows
}
