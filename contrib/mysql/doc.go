// Package mysql mirrors MySQL tables into Tarn tables.
//
//	config, err := mysql.LoadConfig("mirror.toml")
//	mirror, err := mysql.Start(ctx, config, nil)
//	defer mirror.Close(ctx)
//	err = mirror.Sync(ctx) // the tables now hold all that the sources had committed
//	err = mirror.Wait()    // follow them until ctx ends
//
// Each server has one reader, which decodes its binlog and hands whole
// transactions to feeds, one for each table that the server supplies. Each table
// has one writer, which commits what its feeds hold together with their
// positions. A snapshot is no phase apart: the writer reads chunks of the source
// in rounds, and replays the binlog over them in the same commit.
//
// A source table is called a shard here, whether or not it shares its Tarn table.
package mysql
