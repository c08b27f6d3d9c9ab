// Package table keeps keyed, upsertable tables of Parquet files on a disk or an
// object store. An ordinary program imports only this package.
//
// Four nouns explain it. A [Table] is a map from key to row, at a location. A
// [Tx] changes it, and becomes one numbered [Commit], whole or not at all. A
// [Snapshot] is the table as one commit left it, and every read starts from one.
//
//	t, err := table.Create(ctx, "s3://lake/waybills", table.Spec{
//		Schema: schema, Key: []string{"id"}, OrderBy: "version",
//	}, nil)
//	defer t.Close(ctx)
//	commit, err := t.Upsert(ctx, table.Structs(waybills), nil)
//	snap, err := t.Snapshot(ctx, nil)
//	w, ok, err := table.Get[Waybill](ctx, snap, "SF1042")
//
// # What a table holds
//
// Operations apply in commit order, and within a commit in input order. A put
// changes the columns that it has, and keeps the others. With an ordering
// column, a put or a delete applies only if its value is at least the stored
// one, so late and repeated events do no harm; such a delete leaves a tombstone.
// A delete with no ordering value erases the key outright. The index, the table
// type, batching and compaction never change the answer.
//
// # Feeding one table from a stream, and another from it
//
// A write's [Progress] stores a source's offset and watermark in the same commit
// as its rows, and [Snapshot.Source] says where to resume. Downstream,
// [Table.Wait] returns the snapshot that is complete up to an event time, and
// [Table.Pull] applies its changes to a copy, exactly once. [Table.Follow] and
// [Snapshot.Changes] feed anything else.
//
// # Concurrency
//
// Any number of goroutines and processes may write one table, with no lock
// service. Writes that race all succeed, as if run in commit order. A Table and
// a Snapshot are safe for concurrent use; a Tx and a Rows are not.
//
// # Upkeep
//
// A writer tends its table in the background: it compacts, merges the index, and
// cleans history past seven days. [Table.Close] finishes what is due.
//
// # Memory
//
// Use follows a [Budget], not the size of the table or the input; larger input
// spills to disk. Arrow record readers are the fast way in and out, and structs
// a thin layer over them. Batches that a table returns belong to the garbage
// collector: keep them as long as you like, with no Retain or Release.
//
// # Many machines
//
// The methods named Plan, Run and Commit cut a read, a write or a compaction into
// tasks that other processes can run; see [WritePlan]. They, [Table.Export] and
// [Table.Annex] are for those who build tools, and other programs can pass them by.
//
// # Errors
//
// After an error nothing was committed, unless it is an [*UnknownOutcomeError].
// An [*InputError] names the row and column to fix, and a [*CorruptError] the
// file to restore.
package table
