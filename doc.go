// Package tarn is the root of Tarn, a library for keyed, upsertable tables of
// Parquet files on a disk or an object store. It has no API of its own: import
// [github.com/tarn-table/tarn/table].
package tarn
