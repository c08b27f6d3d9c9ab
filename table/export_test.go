package table

import "github.com/tarn-table/tarn/internal/storage"

// OnStore returns options that put a table on a given store, and that draw its
// ids from random unless that is nil.
func OnStore(opts Options, store storage.Store, random func() uint64) *Options {
	opts.store, opts.random = store, random
	return &opts
}
