package workload

import (
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"
)

// Digest is a count and a checksum of rows. It covers every cell, and depends
// on the order of neither rows nor columns, so digests add and subtract.
type Digest struct {
	Rows int64
	Sum  uint64
}

func (d Digest) String() string { return fmt.Sprintf("%d rows with checksum %016x", d.Rows, d.Sum) }

// Plus returns the digest of the rows of both.
func (d Digest) Plus(other Digest) Digest { return Digest{d.Rows + other.Rows, d.Sum + other.Sum} }

// Minus returns the digest without the rows of other.
func (d Digest) Minus(other Digest) Digest { return Digest{d.Rows - other.Rows, d.Sum - other.Sum} }

// DigestOf returns the digest of a batch, leaving out the columns whose names
// begin with an underscore.
func DigestOf(batch arrow.RecordBatch) Digest { return DigestWhere(batch, nil) }

// DigestWhere is DigestOf for the rows that keep accepts.
func DigestWhere(batch arrow.RecordBatch, keep func(row int) bool) (d Digest) {
	hashes := make([]uint64, batch.NumRows())
	for i, column := range batch.Columns() {
		if name := batch.ColumnName(i); !strings.HasPrefix(name, "_") {
			addColumn(hashes, column, weightOf(name))
		}
	}
	for row, hash := range hashes {
		if keep == nil || keep(row) {
			d.Rows++
			d.Sum += mix(hash)
		}
	}
	return d
}

func weightOf(column string) uint64 { return xxh3.HashString(column) | 1 }

// wideCell folds the high bits down, as a product only carries bits upward.
func wideCell(value uint64) uint64 { return value ^ value>>32 + 1 }

// addColumn adds each cell, times the column's weight, to its row's hash. No
// shape has a null or any other type, so those only need to spoil the sum.
func addColumn(hashes []uint64, column arrow.Array, weight uint64) {
	if column.NullN() > 0 {
		hashes[0] ^= weight
	}
	switch values := column.(type) {
	case *array.Int32:
		for i, value := range values.Int32Values() {
			hashes[i] += (uint64(value) + 1) * weight
		}
	case *array.Int64, *array.Timestamp, *array.Float64:
		for i, value := range arrow.GetValues[uint64](column.Data(), 1) {
			hashes[i] += wideCell(value) * weight
		}
	case *array.Boolean:
		for i := range hashes {
			hashes[i] += weight
			if values.Value(i) {
				hashes[i] += weight
			}
		}
	case *array.String:
		for i := range hashes {
			hashes[i] += xxh3.HashString(values.Value(i)) * weight
		}
	}
}

// DigestAll returns the digest of all that a reader yields.
func DigestAll(rows array.RecordReader) (d Digest, err error) {
	defer rows.Release()
	for rows.Next() {
		d = d.Plus(DigestOf(rows.RecordBatch()))
	}
	return d, rows.Err()
}

// Loaded returns the digest of the first rows at version 0.
func (s Shape) Loaded(rows int64) Digest {
	if s.Keys == Gapped && s.Width == Narrow {
		return SumChunks(rows, s.narrowDigest)
	}
	return SumChunks(rows, func(first, end int64) Digest { return DigestOf(s.Range(first, end)) })
}

// narrowDigest is DigestOf(s.Range(first, end)) for the shapes that run to ten
// billion rows, without the arrays.
func (s Shape) narrowDigest(first, end int64) Digest {
	keySalt, valueSalt := saltOf(0), saltOf(len(s.columns())-1)
	keyWeight, spanWeight, valueWeight := weightOf("id"), weightOf("span"), weightOf("value")
	digest := Digest{Rows: end - first}
	for first < end {
		stop, common := end, wideCell(0)*weightOf(OrderBy)
		if s.Span > 0 {
			span := first / s.Span
			stop, common = min(end, (span+1)*s.Span), common+uint64(span+1)*spanWeight
		}
		for id := uint64(first); id < uint64(stop); id++ {
			key, value := id<<2|mix(id+keySalt)>>62, mix(id+valueSalt)>>60
			digest.Sum += mix(common + wideCell(key)*keyWeight + (value+1)*valueWeight)
		}
		first = stop
	}
	return digest
}

// SumChunks cuts the numbers below count into ranges, and adds up their
// digests on all cores.
func SumChunks(count int64, digest func(first, end int64) Digest) (total Digest) {
	const size = 1 << 14
	parts := make([]Digest, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for worker := range parts {
		workers.Go(func() {
			for at := int64(worker) * size; at < count; at += int64(len(parts)) * size {
				parts[worker] = parts[worker].Plus(digest(at, min(at+size, count)))
			}
		})
	}
	workers.Wait()
	for _, part := range parts {
		total = total.Plus(part)
	}
	return total
}
