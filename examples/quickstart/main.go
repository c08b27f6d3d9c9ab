// Quickstart creates a table, upserts into it twice, and reads it back.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tarn-table/tarn/table"
)

// Waybill is a row. A put leaves an absent Opt's column as it is.
type Waybill struct {
	ID      string
	Version int64
	City    table.Opt[string]
	State   table.Opt[string]
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "waybills")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	schema, err := table.SchemaOf[Waybill]()
	if err != nil {
		return err
	}
	t, err := table.Create(ctx, dir, table.Spec{Schema: schema, Key: []string{"id"}, OrderBy: "version"}, nil)
	if err != nil {
		return err
	}
	defer t.Close(ctx)

	first, err := t.Upsert(ctx, table.Structs([]Waybill{
		{ID: "SF1041", Version: 1, City: table.Set("Oslo"), State: table.Set("created")},
		{ID: "SF1042", Version: 2, City: table.Set("Lima"), State: table.Set("flying")},
	}), nil)
	if err != nil {
		return err
	}
	_, err = t.Upsert(ctx, table.Structs([]Waybill{
		{ID: "SF1041", Version: 2, State: table.Set("signed")}, // keeps its city
		{ID: "SF1042", Version: 1, State: table.Set("picked")}, // comes late, and loses
	}), nil)
	if err != nil {
		return err
	}

	snap, err := t.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	for _, id := range []string{"SF1041", "SF1042"} {
		w, _, err := table.Get[Waybill](ctx, snap, id)
		if err != nil {
			return err
		}
		city, _ := w.City.Get()
		state, _ := w.State.Get()
		fmt.Println(w.ID, "to", city, "is", state)
	}
	for change, err := range table.Changes[Waybill](ctx, snap, &table.ChangeOptions{After: first.Number}) {
		if err != nil {
			return err
		}
		fmt.Println("changed since commit", first.Number, "is", change.Row.ID)
	}
	return nil
}
