package mysql

import (
	"fmt"
	"strings"
	"testing"
)

// shardedWorld has the tables o0 and o1 on each of two servers, with the same keys in all.
func shardedWorld(t *testing.T) (w *world, shards []shardOf, on func(shard int, statements string)) {
	w = newWorld(t)
	check(t, shared[1].Exec("DROP DATABASE IF EXISTS "+w.db, "CREATE DATABASE "+w.db))
	second := w.config.Sources[0]
	second.Name, second.Address = "b", shared[1].Address
	w.config.Sources = append(w.config.Sources, second)
	w.config.Merge = map[string][]string{"orders": {"*.o[0-9]"}}
	for i := range 4 {
		shards = append(shards, shardOf{shared[i/2], w.config.Sources[i/2].Name, w.db, fmt.Sprint("o", i%2)})
	}
	on = func(shard int, statements string) {
		t.Helper()
		s := shards[shard]
		check(t, s.server.Exec(strings.Split("USE "+w.db+";"+strings.ReplaceAll(statements, "@", s.name), ";")...))
	}
	for i := range shards {
		on(i, "CREATE TABLE @ (id INT PRIMARY KEY, a INT, b INT, c DECIMAL(5,1));INSERT INTO @"+series(50)+fmt.Sprintf("SELECT i, %d, i, i FROM n", i))
	}
	return w, shards, on
}

func TestShardsMerge(t *testing.T) {
	w, shards, on := shardedWorld(t)
	same := func(shards ...shardOf) {
		t.Helper()
		w.sync()
		w.compare("orders", shards...)
	}
	same(shards...)
	on(0, "DELETE FROM @ WHERE id < 10")
	on(1, "TRUNCATE @;INSERT INTO @ (id) VALUES (3)")
	on(3, "UPDATE @ SET id = id + 100")
	same(shards...)

	// A migration reaches one shard after another, while all are written.
	for _, statement := range []string{
		"ALTER TABLE @ ADD d INT DEFAULT 4, MODIFY a BIGINT",
		"ALTER TABLE @ DROP b, MODIFY c DECIMAL(9,3)",
		"ALTER TABLE @ RENAME COLUMN a TO z;ALTER TABLE @ ADD a INT",
	} {
		for i := range shards {
			on(i, statement+";UPDATE @ SET c = c + 1 WHERE id % 3 = 0")
			on(3-i, "UPDATE @ SET c = c + 2 WHERE id % 5 = 0")
			if i == 0 {
				same(shards...)
			}
		}
		same(shards...)
	}

	shards = append(shards, shardOf{shared[1], "b", w.db, "o2"})
	check(t, shared[1].Exec("USE "+w.db, "CREATE TABLE o2 LIKE o0", "INSERT INTO o2 SELECT * FROM o0"))
	on(0, "DROP TABLE @")
	same(shards[1:]...)

	w.config.Sources, w.options.Resync = w.config.Sources[:1], []string{"orders"}
	w.start()
	same(shards[1])
	if !w.snapshot("orders").Sources()["mysql:b"].Retired {
		t.Error("a source that left the config still holds the watermark")
	}
}

func TestShardsThatCannotMerge(t *testing.T) {
	w, _, on := shardedWorld(t)
	merge := w.config.Merge
	w.config.Merge = nil
	_, err := Start(w.ctx, w.config, nil)
	wantError(t, err, w.db+".o0", "same name", "[merge]")

	w.config.Merge = merge
	w.sync()
	on(2, "ALTER TABLE @ MODIFY a TEXT")
	wantError(t, w.mirror.Sync(w.ctx), "table orders stopped", "column a", "other shards")

	w.config.Sources[1].Address = w.config.Sources[0].Address
	_, err = Start(w.ctx, w.config, nil)
	wantError(t, err, "same server")
}

func TestTablesAddedLaterShareTheStream(t *testing.T) {
	w := newWorld(t, append(smallTable, "CREATE TABLE configured LIKE t", "INSERT INTO configured SELECT * FROM t")...)
	proxy := w.proxy()
	w.config.Sources[0].Exclude = []string{"*.configured"}
	w.sync("t")
	w.stop()
	w.exec("UPDATE t SET a = 0", "DELETE FROM configured WHERE id = 1", "CREATE TABLE brief (id INT PRIMARY KEY)", "DROP TABLE brief")
	w.config.Sources[0].Exclude = nil
	before := proxy.BinlogRequests.Load()
	w.sync("t", "configured")
	w.exec("CREATE TABLE created (id INT PRIMARY KEY) SELECT id FROM t", "DELETE FROM created WHERE id = 2", "UPDATE configured SET a = 1",
		"CREATE TABLE IF NOT EXISTS `odd/name.1` (id INT PRIMARY KEY)", "INSERT INTO `odd/name.1` VALUES (1)")
	w.sync("t", "configured", "created")
	w.compare(w.db+".odd@002fname@002e1", shardOf{w.server, "", w.db, "odd/name.1"})
	if got := proxy.BinlogRequests.Load() - before; got != 2 {
		t.Errorf("the binlog was asked for %d times, want once by the check and once for all tables", got)
	}
}
