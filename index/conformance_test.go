package index_test

import (
	"testing"

	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/index/indextest"
)

func TestConformance(t *testing.T) {
	for name, open := range map[string]func() index.Index{"record": index.Record, "bloom": index.Bloom, "bucket": index.Bucket} {
		if got := open().Name(); got != name {
			t.Errorf("the %s index is named %q", name, got)
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			indextest.Run(t, open, &indextest.Options{Buckets: name == "bucket"})
		})
	}
}
