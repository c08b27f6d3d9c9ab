package mysql_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/tarn-table/tarn/contrib/mysql"
)

func ExampleStart() {
	ctx := context.Background()
	config, err := mysql.LoadConfig("mirror.toml")
	if err != nil {
		log.Fatal(err)
	}
	mirror, err := mysql.Start(ctx, config, &mysql.Options{Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	defer mirror.Close(ctx)
	// After Sync, the tables hold all that the sources had committed.
	if err := mirror.Sync(ctx); err != nil {
		log.Print(err)
	}
	for _, s := range mirror.Status() {
		fmt.Println(config.Location(s.Table), s.Phase, s.Lag)
	}
}
