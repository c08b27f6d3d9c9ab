package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow/array"
	"golang.org/x/sync/errgroup"

	"github.com/tarn-table/tarn/contrib/mysql/internal/mysqltest"
	"github.com/tarn-table/tarn/table"
)

const (
	batchRows = 1000
	clients   = 4
)

const createTable = `CREATE TABLE waybills (
	id BIGINT PRIMARY KEY, version BIGINT NOT NULL, number VARCHAR(20) NOT NULL, state VARCHAR(16) NOT NULL,
	origin VARCHAR(24), destination VARCHAR(24), customer BIGINT, weight DOUBLE, fee DECIMAL(10,2),
	created DATETIME(6), updated TIMESTAMP(6) NULL, note VARCHAR(64))`

// insert adds the rows from first on.
func insert(first int) string {
	return fmt.Sprintf(`INSERT INTO waybills SELECT id, 1, CONCAT('SF', 100000000000 + id), ELT(1 + h %% 4, 'created', 'in transit', 'delivering', 'signed'),
		CONCAT('city-', h %% 300), CONCAT('city-', h DIV 300 %% 300), h %% 1000003, h %% 30011 / 1e3, h %% 49999 / 100,
		'2026-01-01' + INTERVAL id SECOND, '2026-01-01' + INTERVAL id * 1000000 + h MICROSECOND, IF(h %% 3 = 0, NULL, MD5(id))
		FROM (SELECT i + %[1]d AS id, CRC32(i + %[1]d) AS h FROM numbers) n`, first)
}

func (b *bench) fill() error {
	err := b.server.Exec("CREATE DATABASE bench", "USE bench", createTable, "CREATE TABLE numbers (i INT PRIMARY KEY)",
		fmt.Sprintf("INSERT INTO numbers WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i FROM n", batchRows-1))
	statements := []string{"USE bench", "SET sql_log_bin = 0"}
	for first := 0; first < *rows; first += batchRows {
		statements = append(statements, insert(first))
	}
	return errors.Join(err, b.server.Exec(append(statements, "ANALYZE TABLE waybills")...))
}

// workload is transactions of one statement each, from several clients at full speed.
type workload struct {
	name string
	// per is how many of the table's rows there are for each transaction.
	per       int
	statement func(n int, random *rand.Rand) string
}

const touch = "UPDATE waybills SET version = version + 1, state = 'signed', updated = NOW(6) WHERE id "

var workloads = []workload{
	{"catch-up, 1 row", 20, func(n int, random *rand.Rand) string {
		switch n % 10 {
		case 0:
			return fmt.Sprint("DELETE FROM waybills WHERE id = ", random.IntN(*rows))
		case 1:
			return fmt.Sprintf("INSERT INTO waybills VALUES (%d, 1, 'SF%d', 'created', 'city-1', 'city-2', 7, 1.5, 9.9, NOW(6), NOW(6), NULL)", *rows+n, n)
		}
		return fmt.Sprint(touch, "= ", random.IntN(*rows))
	}},
	{"catch-up, 1000 rows", batchRows, func(n int, random *rand.Rand) string {
		first := random.IntN(*rows - batchRows)
		switch n % 10 {
		case 0:
			return fmt.Sprintf("DELETE FROM waybills WHERE id BETWEEN %d AND %d", first, first+batchRows-1)
		case 1:
			return insert(2**rows + n*batchRows)
		}
		return fmt.Sprintf("%s BETWEEN %d AND %d", touch, first, first+batchRows-1)
	}},
}

func (w workload) run(b *bench) error {
	var group errgroup.Group
	for client := range clients {
		group.Go(func() error {
			c, err := b.server.Connect()
			if err != nil {
				return err
			}
			defer c.Close()
			random := rand.New(rand.NewPCG(uint64(client), uint64(w.per)))
			err = mysqltest.Run(c, "USE bench")
			for n := client; n < *rows/w.per && err == nil; n += clients {
				err = mysqltest.Run(c, w.statement(n, random))
			}
			return err
		})
	}
	return group.Wait()
}

// verify compares a checksum of each row's key and version with the source's.
func (b *bench) verify(ctx context.Context) (err error) {
	c, err := b.server.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	want, err := c.Query("SELECT CONCAT(COUNT(*), ' ', SUM(CRC32(CONCAT(id, ' ', version)))) FROM bench.waybills")
	if err != nil {
		return err
	}
	t, err := table.Open(ctx, filepath.Join(b.dir, "lake", "bench.waybills"), &table.Options{Maintenance: table.Manual})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close(ctx)) }()
	snapshot, err := t.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	scan, err := snapshot.Scan(ctx, &table.ScanOptions{Columns: []string{"id", "version"}})
	if err != nil {
		return err
	}
	var count, sum int64
	for batch, err := range scan.All() {
		if err != nil {
			return err
		}
		versions := batch.Column(1).(*array.Int64)
		for i, id := range batch.Column(0).(*array.Int64).Values() {
			count, sum = count+1, sum+int64(crc32.ChecksumIEEE(fmt.Append(nil, id, versions.Value(i))))
		}
	}
	if got := fmt.Sprint(count, sum); got != want[0][0] {
		return fmt.Errorf("the mirror's count and checksum are %s, and the source's %s", got, want[0][0])
	}
	fmt.Printf("the mirror's %d rows match the source\n", count)
	return nil
}
