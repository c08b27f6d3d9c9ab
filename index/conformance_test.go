package index_test

import (
	"fmt"
	"testing"

	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/index/indextest"
)

func TestConformance(t *testing.T) {
	for name, open := range map[string]func() index.Index{"record": index.Record, "bloom": index.Bloom, "bucket": index.Bucket} {
		if got := open().Name(); got != name {
			t.Errorf("the %s index is named %q", name, got)
		}
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				t.Parallel()
				indextest.Run(t, open, &indextest.Options{Seed: seed, Buckets: name == "bucket"})
			})
		}
	}
}
