package tarnbeam

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/runtime"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/util/reflectx"

	"github.com/tarn-table/tarn/table"
)

// Table is a table that is open in the program that builds a pipeline, and that
// workers can open too. It may be closed once the pipeline is built.
type Table struct {
	*table.Table
	address address
}

// address is how a worker opens a table.
type address struct {
	Location string
	Options  maker[*table.Options]
}

// Open opens a table. Its location becomes part of the job, so keep secrets out of it.
//
// Every process calls options, unless it is nil, once for the table. It must be a
// top-level function that is registered with beam.RegisterFunction. Maintenance is
// always Manual, since a runner may stop a worker between bundles: see [Maintain].
func Open(ctx context.Context, location string, options func() *table.Options) (*Table, error) {
	a := address{location, makerOf(options)}
	t, err := a.open(ctx)
	if err != nil {
		return nil, err
	}
	return &Table{t, a}, nil
}

func (a address) open(ctx context.Context) (*table.Table, error) {
	given, err := a.Options.make()
	if err != nil {
		return nil, err
	}
	opts := *cmp.Or(given, new(table.Options))
	opts.Maintenance = table.Manual
	return table.Open(ctx, a.Location, &opts)
}

// maker names a registered function, which gives each process a value that could
// not be sent to it. The empty name gives the zero value.
type maker[T any] string

func makerOf[T any](function func() T) maker[T] {
	if function == nil {
		return ""
	}
	return maker[T](reflectx.FunctionName(function))
}

func (m maker[T]) make() (value T, err error) {
	if m == "" {
		return value, nil
	}
	function, err := runtime.ResolveFunction(string(m), reflect.TypeFor[func() T]())
	if typed, ok := function.(func() T); ok && err == nil {
		return typed(), nil
	}
	return value, fmt.Errorf("pass %s to beam.RegisterFunction, in an init function", m)
}

// shared holds a process's open tables, so that its DoFns work within one memory
// budget and one cache. Each stays open for as long as the process lives, because
// runners promise no teardown.
var shared struct {
	sync.Mutex
	tables map[string]*table.Table
}

// worker is what every DoFn has: the settings of its transform, and the table.
type worker[Settings any] struct {
	settings Settings
	table    *table.Table
}

type job[Settings any] struct {
	// ID tells apart tables that have had one location.
	ID       string
	Address  address
	Settings Settings
}

// describe gives what a worker sets itself up from.
func describe[Settings any](ctx context.Context, t *Table, settings Settings) (string, error) {
	j := job[Settings]{Address: t.address, Settings: settings}
	for creation, err := range t.Timeline(ctx, -1) {
		if err != nil {
			return "", err
		}
		j.ID = creation.ID
		break
	}
	text, err := json.Marshal(j)
	return string(text), err
}

func (w *worker[Settings]) setUp(ctx context.Context, description string) (err error) {
	var j job[Settings]
	if err := json.Unmarshal([]byte(description), &j); err != nil {
		return err
	}
	name := fmt.Sprint(j.ID, j.Address)
	shared.Lock()
	defer shared.Unlock()
	if w.settings, w.table = j.Settings, shared.tables[name]; w.table != nil {
		return nil
	}
	if w.table, err = j.Address.open(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	if shared.tables == nil {
		shared.tables = map[string]*table.Table{}
	}
	shared.tables[name] = w.table
	return nil
}
