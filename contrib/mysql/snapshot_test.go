package mysql

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"gocloud.dev/blob/memblob"

	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/mysqltest"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
	"github.com/tarn-table/tarn/table"
)

const accounts = 3000

// Each transaction of the churn keeps the sum of the balances at zero.
var accountsTable = []string{
	"CREATE TABLE t (region INT, name VARCHAR(20) COLLATE utf8mb4_0900_ai_ci, n INT NOT NULL, balance INT NOT NULL, PRIMARY KEY (name, region), KEY (n))",
	"INSERT INTO t" + series(accounts) + "SELECT i % 3, CONCAT(ELT(i % 4 + 1, 'a', 'B', 'c', 'Ä'), i), i, 0 FROM n",
}

// churn runs random transactions on accountsTable until stop is called.
func (w *world) churn(seed uint64) (stop func()) {
	var stopped atomic.Bool
	var done sync.WaitGroup
	c, random := must(w.server.Connect())(w), rand.New(rand.NewPCG(seed, 0))
	check(w, mysqltest.Run(c, "USE "+w.db))
	done.Go(func() {
		defer c.Close()
		for serial := 0; !stopped.Load(); serial++ {
			statements := []string{"BEGIN"}
			for step := range 1 + random.IntN(4) {
				a, b, amount := 1+random.IntN(accounts), 1+random.IntN(accounts), random.IntN(100)
				name := fmt.Sprintf("'%c%d-%d-%d'", "aBcÄz"[random.IntN(3)], seed, serial, step)
				statements = append(statements, [][]string{
					{fmt.Sprintf("UPDATE t SET balance = balance + %d WHERE n = %d", amount, a), fmt.Sprintf("UPDATE t SET balance = balance - %d WHERE n = %d", amount, b)},
					{fmt.Sprintf("UPDATE t SET name = IF(name = BINARY UPPER(name), LOWER(name), UPPER(name)) WHERE n BETWEEN %d AND %d + 3", a, a)},
					{fmt.Sprintf("UPDATE t SET name = %s WHERE n = %d", name, a)},
					{fmt.Sprintf("INSERT INTO t (region, name, n, balance) VALUES (7, %s, %d, 0)", name, -a)},
					{fmt.Sprintf("DELETE FROM t WHERE n BETWEEN %d AND %d", -a-50, -a)},
				}[random.IntN(5)]...)
			}
			if err := mysqltest.Run(c, append(statements, []string{"COMMIT", "COMMIT", "ROLLBACK"}[random.IntN(3)])...); err != nil {
				if source.Code(err) != 1213 { // a deadlock with DDL rolls it back
					w.Error(err)
					return
				}
			}
			time.Sleep(3 * time.Millisecond)
		}
	})
	stop = func() {
		stopped.Store(true)
		done.Wait()
	}
	w.Cleanup(stop)
	return stop
}

// slowSnapshot makes a snapshot of accountsTable take many commits.
func (w *world) slowSnapshot() {
	w.config.SnapshotInterval, w.config.Sources[0].ChunkRows, w.config.Sources[0].SnapshotRowsPerSecond = 80*time.Millisecond, 60, 2500
}

// checkEveryCommit finds a split transaction by its unbalanced sum, and a repeated one by a position that went back.
func (w *world) checkEveryCommit() {
	t, complete := w.open(w.db+".t"), 0
	previous := &progress{}
	for commit, err := range t.Timeline(w.ctx, 0) {
		check(w, err)
		snapshot := must(t.Snapshot(w.ctx, &table.SnapshotOptions{Commit: table.Set(commit.Number)}))(w)
		p := must(decodeProgress(snapshot.Sources()["mysql:a"]))(w)
		if !p.position.Contains(previous.position) {
			w.Fatalf("commit %d went back from %s to %s", commit.Number, previous.position, p.position)
		}
		if previous = p; snapshot.Watermark().IsZero() {
			continue
		}
		sum, count := 0, 0
		for _, r := range w.rows(snapshot) {
			if sum += must(strconv.Atoi(r["balance"]))(w); r["n"][0] != '-' {
				count++
			}
		}
		if complete++; sum != 0 || count != accounts {
			w.Fatalf("commit %d has %d accounts with a sum of %d, which the source never had", commit.Number, count, sum)
		}
	}
	if complete < 2 {
		w.Fatalf("only %d commits have a watermark", complete)
	}
}

func TestKillsInBothPhases(t *testing.T) {
	w := newWorld(t, accountsTable...)
	w.slowSnapshot()
	stop, random := w.churn(1), rand.New(rand.NewPCG(1, 1))
	kills := map[Phase]int{}
	for kills[Streaming] < 2 {
		before, kill := w.stored(), w.spawn()
		w.await("progress", func() bool { return w.stored().Position != before.Position })
		time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
		kill()
		after := w.stored()
		if after.Phase == Snapshot && after.RowsRead < before.RowsRead {
			t.Fatalf("the snapshot went back from %d rows to %d", before.RowsRead, after.RowsRead)
		}
		kills[after.Phase]++
	}
	stop()
	w.sync("t")
	w.checkEveryCommit()
	if kills[Snapshot] == 0 {
		t.Error("no kill came during the snapshot")
	}
}

func TestDroppedConnections(t *testing.T) {
	w := newWorld(t, accountsTable...)
	w.slowSnapshot()
	proxy, stop, random := w.proxy(), w.churn(2), rand.New(rand.NewPCG(2, 2))
	w.start()
	for streaming := 0; streaming < 4; {
		before := w.mirror.Status()[0]
		w.await("progress", func() bool { return w.mirror.Status()[0].Position != before.Position })
		time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		if proxy.Drop(); before.Phase == Streaming {
			streaming++
		}
	}
	stop()
	w.sync("t")
	w.checkEveryCommit()
	if lock := regexp.MustCompile(`(?i)LOCK TABLE|WITH READ LOCK|LOCK INSTANCE|FOR UPDATE|FOR SHARE|IN SHARE MODE`).FindString(proxy.Requests()); lock != "" {
		t.Errorf("the mirror sent %s", lock)
	}
}

func TestDDLDuringTheSnapshot(t *testing.T) {
	w := newWorld(t, append(accountsTable, "ALTER TABLE t ADD x INT, ADD y INT, ADD z INT", "UPDATE t SET x = n, y = -n, z = 1")...)
	w.slowSnapshot()
	stop := w.churn(3)
	w.start()
	for _, statement := range []string{
		"ALTER TABLE t RENAME COLUMN x TO y, RENAME COLUMN y TO x",
		"ALTER TABLE t DROP z, ADD z INT NOT NULL DEFAULT 8",
		"ALTER TABLE t MODIFY x BIGINT, ADD w TEXT FIRST",
		"ALTER TABLE t MODIFY name VARCHAR(20) COLLATE utf8mb4_bin",
	} {
		before := w.mirror.Status()[0].Position
		w.await("a round", func() bool {
			s := w.mirror.Status()[0]
			return s.Position != before && (s.RowsRead > 0 || s.Phase == Streaming)
		})
		w.exec(statement)
	}
	w.sync()
	stop()
	w.sync("t")
}

func TestChunksAreEven(t *testing.T) {
	const rows, chunk = 1000, 64
	cases := map[string][2]string{
		"skewed":           {"k BIGINT UNSIGNED PRIMARY KEY", "IF(i < 990, i, 18446744073709551615 - i)"},
		"case-insensitive": {"k VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY", "CONCAT(ELT(i % 5 + 1, 'a', 'Z', '_', 'É', 'b'), i)"},
		"latin1":           {"k CHAR(9) CHARSET latin1 COLLATE latin1_german2_ci PRIMARY KEY", "CONCAT(ELT(i % 3 + 1, 'ä', 'Af', 'ß'), i)"},
		"composite":        {"a INT, k VARBINARY(9), PRIMARY KEY (a, k)", "i > 995, UNHEX(LEFT(MD5(i), 12))"},
		"descending":       {"a DATETIME(3), k DECIMAL(30,20), PRIMARY KEY (a DESC, k)", "'2020-01-01' + INTERVAL i % 7 * 1000 MICROSECOND, 1 - i * 0.00000000000000000001"},
		"enum":             {"a ENUM('z', 'a', 'm'), b BIT(12), c TIME, d YEAR, PRIMARY KEY (a, d, c, b)", "i % 3 + 1, i, SEC_TO_TIME(i % 5 - 2), 2000 + i % 2"},
		"prefix":           {"a TIMESTAMP, k TEXT, PRIMARY KEY (a, k(4))", "FROM_UNIXTIME(i), 'text'"},
	}
	w := newWorld(t)
	server := source.NewServer(w.server.Root())
	defer server.Close()
	c := must(w.server.Connect())(t)
	defer c.Close()
	var names []string
	for name, spec := range cases {
		name = strings.ReplaceAll(name, "-", "_")
		w.exec(fmt.Sprintf("CREATE TABLE `%s` (%s)", name, spec[0]), "INSERT INTO `"+name+"`"+series(rows)+"SELECT "+spec[1]+" FROM n")
		described := must(server.Describe(w.ctx, ddl.Table{Database: w.db, Name: name}))(t)
		var after source.Bound
		for left := rows; left > 0; left -= chunk {
			upTo := must(c.NextBound(described, after, chunk))(t)
			if got := len(must(c.Query(described.ChunkQuery(described.Columns, after, upTo)))(t)); got != min(left, chunk) || upTo != nil && !upTo.Valid() {
				t.Fatalf("%s: the chunk from %s to %s has %d rows, want %d", name, after, upTo, got, min(left, chunk))
			}
			after = upTo
		}
		names = append(names, name)
	}
	w.config.Sources[0].ChunkRows = chunk
	w.sync(names...)
}

func TestRateLimits(t *testing.T) {
	w := newWorld(t, "CREATE TABLE t (id INT PRIMARY KEY, b TEXT)", "INSERT INTO t"+series(3000)+"SELECT i, '' FROM n")
	w.config.Sources[0].SnapshotRowsPerSecond = 2000
	// Only lower bounds, which hold however slow the machine is.
	start := time.Now()
	if w.sync("t"); time.Since(start) < 1300*time.Millisecond {
		t.Errorf("3,000 rows at 2,000 a second took %s", time.Since(start))
	}
	w.stop()
	w.config.Sources[0].BinlogBytesPerSecond = 10 << 20
	w.exec("UPDATE t SET b = REPEAT('x', 5000)")
	start = time.Now()
	if w.sync(); time.Since(start) < 1200*time.Millisecond {
		t.Errorf("15 MB at 10 MiB a second took %s", time.Since(start))
	}
}

func TestSizesFollowTheTable(t *testing.T) {
	integer, text := []arrow.DataType{arrow.PrimitiveTypes.Int64}, []arrow.DataType{arrow.BinaryTypes.String}
	for _, c := range []struct {
		key         []arrow.DataType
		rows, bytes int64
		index       string
		buckets     int
		chunk       int64
	}{
		{text, 100, 16 << 10, table.RecordIndex, 0, minChunkRows},
		{integer, 1e9, 100e9, table.RecordIndex, 0, maxChunkRows},
		{text, 1e8, 20 << 30, table.BucketIndex, 512, 78398},
		{integer, 1e4, 1e4 << 20, table.RecordIndex, 0, 16},
	} {
		s := &server{config: &Source{Connections: 4}}
		chunk := s.chunkRows(&source.Table{Rows: c.rows, Bytes: c.bytes}, divideMemory(1<<30, []Source{*s.config}))
		if index, buckets := chooseIndex(c.key, c.rows, c.bytes); index != c.index || buckets != c.buckets || chunk != c.chunk {
			t.Errorf("%+v: got %s with %d buckets and chunks of %d", c, index, buckets, chunk)
		}
	}
}

func TestLargeTableOfWideKeysGetsBuckets(t *testing.T) {
	w := newWorld(t, append(accountsTable, "ALTER TABLE t STATS_AUTO_RECALC = 0",
		"UPDATE mysql.innodb_table_stats SET n_rows = 2e7, clustered_index_size = 2e4 WHERE database_name = DATABASE()", "FLUSH LOCAL TABLE t")...)
	w.options.Bucket, w.config.Lake = memblob.OpenBucket(nil), "lake"
	w.sync("t")
	w.exec("UPDATE t SET name = UPPER(name) WHERE n % 7 = 0")
	w.sync("t")
	if spec := w.snapshot(w.db + ".t").Spec(); spec.Index != table.BucketIndex || spec.Buckets != 8 {
		t.Errorf("the index is %s, with %d buckets", spec.Index, spec.Buckets)
	}
}
