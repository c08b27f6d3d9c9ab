package mysql

import (
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
	"github.com/tarn-table/tarn/table"
)

// sizes divides the mirror's memory. What is left is the garbage collector's room.
type sizes struct {
	tables     int64 // the budget that all tables share
	backlog    int64
	batchBytes int
	roundBytes int64
}

func divideMemory(memory Bytes, sources []Source) sizes {
	builders := 0
	for _, s := range sources {
		builders += s.Connections + 1
	}
	return sizes{
		tables: int64(memory) / 2, backlog: int64(memory) / 5, roundBytes: int64(memory) / 4,
		batchBytes: min(max(int(memory)/32/builders, 64<<10), 4<<20),
	}
}

const (
	chunkBytes   = 16 << 20
	minChunkRows = 1 << 10
	maxChunkRows = 1 << 17
	groupBytes   = 128 << 20 // Tarn's default
	// Below bucketRows even an index of wide keys is small.
	bucketRows = 10_000_000
)

// chunkRows sizes a chunk so that its query is short, a small table still uses
// all connections, and a rate limit is kept from moment to moment.
func (s *server) chunkRows(t *source.Table, memory sizes) int64 {
	rows := s.config.ChunkRows
	if rows == 0 {
		connections := int64(s.config.Connections)
		rowBytes := max(t.Bytes/max(t.Rows, 1), 16)
		rows = min(max(t.Rows/connections, minChunkRows), maxChunkRows)
		if t.Rows == 0 { // the statistics may be from before the table was filled
			rows, rowBytes = maxChunkRows/8, 256
		}
		rows = max(min(rows, min(chunkBytes, memory.roundBytes/connections)/rowBytes), 1)
	}
	if s.snapshotRow != nil {
		rows = min(rows, int64(s.snapshotRow.Burst()))
	}
	return rows
}

// chooseIndex picks how a table finds its keys. The record index needs no guess
// at the final size, and takes under a byte for each of a run of integers. For
// many wide keys it would be a second copy of them, while buckets cost nothing.
func chooseIndex(key []arrow.DataType, rows, bytes int64) (index string, buckets int) {
	wide := slices.ContainsFunc(key, func(t arrow.DataType) bool { return arrow.IsBaseBinary(t.ID()) })
	if !wide || rows < bucketRows {
		return table.RecordIndex, 0
	}
	return table.BucketIndex, 1 << bits.Len64(uint64(2*bytes/groupBytes)) // with room to double
}
