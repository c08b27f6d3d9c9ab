package keys

import "github.com/zeebo/xxh3"

// Hash returns the high 32 bits of a key's XXH3-64 with seed 0. It is part of
// the table format.
func Hash(key []byte) uint32 { return uint32(xxh3.Hash(key) >> 32) }

// Bucket maps a hash to one of buckets equal ranges, so that sorting by hash
// sorts by bucket whatever their number.
func Bucket(hash uint32, buckets int) int { return int(uint64(hash) * uint64(buckets) >> 32) }

// BucketStart returns the least hash in a bucket.
func BucketStart(bucket, buckets int) uint32 {
	return uint32((uint64(bucket)<<32 + uint64(buckets) - 1) / uint64(buckets))
}
