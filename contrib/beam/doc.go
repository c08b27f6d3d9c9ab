// Package tarnbeam reads, writes and compacts Tarn tables in Apache Beam pipelines.
//
// It has no logic about tables of its own. Each transform wires the plan, execute
// and commit steps of package table together with Beam's shuffles, and since those
// steps may be repeated, so may any bundle.
//
// Rows travel as [Batch] elements, which hold Arrow IPC. [Open] a table while
// building the pipeline, and pass it to [Upsert], [Delete], [Scan], [Changes],
// [Compact] or [Maintain]. The program must import the driver of the table's
// storage, as any other that uses Tarn.
package tarnbeam
