package table

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"runtime"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"gocloud.dev/blob"

	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/index"
	"github.com/tarn-table/tarn/internal/budget"
	"github.com/tarn-table/tarn/internal/scratch"
	"github.com/tarn-table/tarn/internal/storage"
)

// Options says how one process uses a table. None of it changes what the table
// holds; that is the Spec's job.
type Options struct {
	// Bucket, if set, holds the table, and the location is a folder in it. The
	// caller closes it, after the table.
	Bucket *blob.Bucket
	// Index is the caller's own index, if the table names one.
	Index index.Index
	// Writer labels this program's commits.
	Writer string

	// Budget bounds memory. By default each table has 1 GiB.
	Budget *Budget
	// Workers is how many cores an operation may use; by default, all.
	Workers int
	// SpillDir takes input that exceeds a quarter of the budget. The default is
	// the system's temporary folder, or /var/tmp if Linux keeps /tmp in memory.
	SpillDir string
	// CacheDir keeps copies of a remote table's index files; by default in a
	// temporary folder that Close removes. CacheBytes bounds it: 2 GiB by
	// default, and no cache if negative.
	CacheDir   string
	CacheBytes int64

	// Maintenance says when this process tends the table.
	Maintenance Maintenance
	// Strategy chooses what to compact; by default, compaction.Default().
	Strategy compaction.Strategy
	// MaintenanceBytesPerSecond limits the upkeep that rewrites rows, in bytes of
	// rows in memory.
	MaintenanceBytesPerSecond int64
	// OnMaintenanceError is told of each failure of automatic upkeep as it
	// happens, and must not call the Table. Without it, Close returns the first.
	OnMaintenanceError func(error)

	// Logger gets a record for each commit and retry. By default nothing is logged.
	Logger *slog.Logger
	// TracerProvider and MeterProvider default to OpenTelemetry's global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider

	// Tests replace the store and the source of ids.
	store  storage.Store
	random func() uint64
}

// Maintenance says when compaction, index merging and cleaning run.
type Maintenance int

const (
	// Background tends the table after writes, beside them. If the debt outgrows
	// a bound, writes wait for it.
	Background Maintenance = iota
	// Inline does what is due after each commit, before the write returns.
	Inline
	// Manual leaves it to calls of [Table.Maintain], perhaps by another process.
	Manual
)

// Budget is an amount of memory that one or more tables work within.
type Budget struct{ pool *budget.Budget }

const (
	defaultBudget = 1 << 30
	leastBudget   = 1 << 20
	defaultCache  = 2 << 30
)

// NewBudget returns a budget of so many bytes, and of at least 1 MiB.
func NewBudget(bytes int64) *Budget { return &Budget{budget.New(max(bytes, leastBudget))} }

func (o Options) withDefaults() Options {
	if o.Budget == nil || o.Budget.pool == nil {
		o.Budget = NewBudget(defaultBudget)
	}
	if o.Workers <= 0 {
		o.Workers = runtime.GOMAXPROCS(0)
	}
	if o.Strategy == nil {
		o.Strategy = compaction.Default()
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.random == nil {
		o.random = rand.Uint64
	}
	if o.SpillDir == "" {
		o.SpillDir = scratch.Dir()
	}
	o.CacheBytes = cmp.Or(o.CacheBytes, defaultCache)
	return o
}
