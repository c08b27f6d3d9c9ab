package iceberg_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path"

	"github.com/tarn-table/tarn/contrib/iceberg"
	"github.com/tarn-table/tarn/table"
)

func Example() {
	ctx := context.Background()
	location := exampleTable(ctx)
	defer os.RemoveAll(location)

	p, err := iceberg.Open(ctx, location, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close(ctx)
	published, err := p.Publish(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(path.Base(published.Metadata), "holds commit", published.Commit)
	// Output: v1.metadata.json holds commit 1
}

func exampleTable(ctx context.Context) string {
	location, err := os.MkdirTemp("", "parcels")
	if err != nil {
		log.Fatal(err)
	}
	rows := table.Structs(parcels(0, 10, 0))
	t, err := table.Create(ctx, location, table.Spec{Schema: rows.Schema(), Key: []string{"id"}}, &table.Options{Maintenance: table.Manual})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close(ctx)
	if _, err := t.Upsert(ctx, rows, nil); err != nil {
		log.Fatal(err)
	}
	return location
}
