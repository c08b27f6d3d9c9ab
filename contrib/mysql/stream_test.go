package mysql

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql/internal/mysqltest"
	"github.com/tarn-table/tarn/table"
)

func TestKeyThatChangesOnlyInCase(t *testing.T) {
	w := newWorld(t, "CREATE TABLE t (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT)", "INSERT INTO t VALUES ('abc', 1), ('e', 2), ('x', 3), ('y', 4)")
	w.sync("t")
	w.exec("UPDATE t SET k = 'ABC' WHERE k = 'abc'", "REPLACE INTO t VALUES ('É', 5)", "UPDATE t SET k = 'x ' WHERE k = 'x'",
		"INSERT INTO t VALUES ('Y', 6) ON DUPLICATE KEY UPDATE k = 'Y'")
	w.sync("t")
}

func TestTransactionLargerThanMemoryIsOneCommit(t *testing.T) {
	const rows = 30000
	w := newWorld(t, "CREATE TABLE t (id INT PRIMARY KEY, b TEXT)", "INSERT INTO t VALUES (0, '')")
	w.config.Memory = minMemory
	w.sync()
	w.exec("BEGIN", "INSERT INTO t"+series(rows)+"SELECT i, REPEAT(MD5(i), 10) FROM n", "DELETE FROM t WHERE id % 1000 = 0", "COMMIT")
	w.sync("t")
	mirrored := w.open(w.db + ".t")
	for commit, err := range mirrored.Timeline(w.ctx, 0) {
		check(t, err)
		snapshot := must(mirrored.Snapshot(w.ctx, &table.SnapshotOptions{Commit: table.Set(commit.Number)}))(t)
		if count := must(snapshot.Count(w.ctx))(t); count != 1 && count != rows-rows/1000 {
			t.Errorf("commit %d has %d rows", commit.Number, count)
		}
	}
	if held := w.mirror.backlog.memory.Load(); held != 0 || w.mirror.backlog.current != nil {
		t.Errorf("the backlog still holds %d bytes, or a file", held)
	}
}

func TestSavepointsAndTaggedTransactions(t *testing.T) {
	w := newWorld(t, append(smallTable, "CREATE TABLE plain (id INT PRIMARY KEY) ENGINE = MyISAM")...)
	w.sync("t")
	w.exec("SET gtid_next = 'AUTOMATIC:batch'", "UPDATE t SET a = 1 WHERE id = 1", "SET gtid_next = 'AUTOMATIC'", "INSERT INTO plain VALUES (1)",
		"BEGIN", "DELETE FROM t WHERE id = 2", "SAVEPOINT one", "DELETE FROM t WHERE id = 3", "SAVEPOINT two", "CREATE TEMPORARY TABLE brief (a INT)",
		"DELETE FROM t WHERE id = 4", "ROLLBACK TO two", "UPDATE t SET a = 9", "ROLLBACK TO ONE", "UPDATE t SET a = 5 WHERE id = 6", "COMMIT")
	w.sync("t", "plain")
	w.start()
	w.exec("DELETE FROM t WHERE id = 7")
	w.sync("t")
}

// An XA transaction that a mirror has not seen prepared makes it read its tables again, so this has a server of its own.
func TestXARestartAndPurge(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, ownServer(t), append(smallTable, "CREATE TABLE u LIKE t")...)
	prepare := func(xid, sql string) {
		w.exec("XA START '"+xid+"'", sql, "XA END '"+xid+"'", "XA PREPARE '"+xid+"'")
	}
	prepare("early", "DELETE FROM t WHERE id = 1")
	w.sync("t")
	w.exec("XA COMMIT 'early'")
	w.sync("t")
	prepare("kept", "DELETE FROM t WHERE id = 2")
	prepare("undone", "DELETE FROM t WHERE id = 3")
	w.exec("XA START 'one'", "DELETE FROM t WHERE id = 4", "XA END 'one'", "XA COMMIT 'one' ONE PHASE")
	w.sync("t")
	w.start()
	before := len(w.log.String())
	w.exec("XA ROLLBACK 'undone'", "XA COMMIT 'kept'")
	if w.sync("t"); strings.Contains(w.log.String()[before:], "read to the end") {
		t.Error("a prepared transaction was lost in the restart")
	}

	check(t, w.server.Restart())
	w.exec("DELETE FROM t WHERE id = 5")
	w.sync("t")

	w.stop()
	w.exec("DELETE FROM t WHERE id = 6", "FLUSH BINARY LOGS")
	c := must(w.server.Connect())(t)
	defer c.Close()
	w.await("the purge", func() bool { // a stream that is closing may still hold a file
		check(t, mysqltest.Run(c, "PURGE BINARY LOGS TO '"+must(c.Query("SHOW BINARY LOG STATUS"))(t)[0][0]+"'"))
		return len(must(c.Query("SHOW BINARY LOGS"))(t)) == 1
	})
	w.options.Resync = []string{w.db + ".u"}
	w.start()
	err := w.mirror.Sync(w.ctx)
	if wantError(t, err, w.db+".t stopped", "purged", "--resync"); !errors.Is(err, ErrPurged) || strings.Contains(err.Error(), ".u stopped") {
		t.Fatalf("got %v", err)
	}
	w.options.Resync = []string{w.db + ".t"}
	w.start()
	w.sync("t", "u")

	w.stop()
	w.exec("RESET BINARY LOGS AND GTIDS")
	w.start()
	wantError(t, w.mirror.Wait(), "another server")
}

func TestWatermark(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, shared[1], smallTable...)
	w.config.IdleInterval = 50 * time.Millisecond
	w.sync("t")
	mirrored := w.open(w.db + ".t")
	for _, sql := range []string{"DELETE FROM t WHERE id = 1", "DO 0"} { // after each, only heartbeats can pass the time
		w.exec(sql)
		now := time.Now()
		snapshot := must(mirrored.Wait(w.ctx, now))(t)
		if count := must(snapshot.Count(w.ctx))(t); count != 19 || snapshot.Watermark().After(time.Now()) {
			t.Errorf("the snapshot with the watermark %s has %d rows", snapshot.Watermark(), count)
		}
	}
	if s := w.stored(); s.Phase != Streaming || s.Lag <= 0 || s.Position == "" || s.ShardsDone != 1 {
		t.Errorf("the status is %+v", s)
	}

	// In a backlog, the watermark is the time of the events and not that of their reading.
	w.stop()
	before := time.Now()
	w.exec("DELETE FROM t WHERE id = 2", "DROP TABLE t", "CREATE TABLE t (id INT PRIMARY KEY)")
	after := time.Now()
	w.start()
	wantError(t, w.mirror.Wait(), "dropped")
	if got := w.snapshot(w.db + ".t").Watermark(); got.Before(before) || got.After(after) {
		t.Errorf("the watermark is %s, want one between %s and %s", got, before, after)
	}
}

func TestOutageOfTheLakeHoldsTheStreamBack(t *testing.T) {
	w := newWorld(t, "CREATE TABLE t (id INT PRIMARY KEY, b TEXT)", "INSERT INTO t"+series(500)+"SELECT i, '' FROM n")
	w.config.Memory, w.options.Maintenance = minMemory, table.Manual
	proxy := w.proxy()
	w.sync()
	folder := w.config.Location(w.db + ".t")
	check(t, errors.Join(os.Rename(folder, folder+"-away"), os.WriteFile(folder, nil, 0o600)))
	for i := range 12 {
		w.exec("UPDATE t SET b = REPEAT('" + string(rune('a'+i)) + "', 2000)")
	}
	w.await("back-pressure", func() bool { return w.mirror.backlog.full() && w.mirror.Status()[0].Problem != "" })
	proxy.Drop() // as the server does to a replica that has stopped reading
	if backlog := w.mirror.Status()[0].Backlog; backlog > 2*w.mirror.sizes.backlog {
		t.Errorf("the backlog grew to %d bytes", backlog)
	}
	check(t, errors.Join(os.Remove(folder), os.Rename(folder+"-away", folder)))
	w.sync("t")
}

func TestSecondMirrorOfATableStops(t *testing.T) {
	w := newWorld(t, smallTable...)
	w.sync("t")
	second := must(Start(w.ctx, w.config, nil))(t)
	defer func() { check(t, second.Close(w.ctx)) }()
	w.await("one of the mirrors to stop", func() bool {
		w.exec("UPDATE t SET a = a + 1")
		return errors.Join(w.mirror.Sync(w.ctx), second.Sync(w.ctx)) != nil
	})
	wantError(t, errors.Join(w.mirror.Sync(w.ctx), second.Sync(w.ctx)), "another mirror")
	w.compare(w.db+".t", shardOf{w.server, "", w.db, "t"})
}
