package mysql

import (
	"strings"
	"testing"
)

var smallTable = []string{
	"CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, a INT, b VARCHAR(10), c DECIMAL(6,2), e ENUM('x', 'y'), f FLOAT)",
	"INSERT INTO t" + series(20) + "SELECT i, IF(i = 5, NULL, i), CONCAT('b', i, ' '), i / 8, i % 2 + 1, i / 3 FROM n",
}

var followed = []struct {
	statements string
	reads      bool // the source must be read again
}{
	{"ALTER TABLE t ADD n INT", false},
	{"ALTER TABLE t ADD COLUMN (p DATE DEFAULT NULL, q JSON), ADD INDEX (a)", false},
	{"ALTER TABLE t ADD r VARCHAR(9) NOT NULL DEFAULT 'a,b' AFTER id", true},
	{"ALTER TABLE t ADD s DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6), ADD g INT AS (id + 1) STORED", true},
	{"ALTER TABLE t RENAME COLUMN b TO `b 2`", false},
	{"/* tool */ alter table `t` change `b 2` b varchar(100) first", false},
	{"ALTER TABLE t MODIFY a BIGINT, MODIFY c DECIMAL(20,2), MODIFY e ENUM('x', 'y', 'z');UPDATE t SET a = 1 << 40, e = 'z' WHERE id = 2", false},
	{"ALTER TABLE t DROP g;ALTER TABLE t CHANGE id key_id BIGINT UNSIGNED;ALTER TABLE t RENAME COLUMN key_id TO id", false},
	{"INSERT INTO t (id) VALUES (1 << 40)", false},
	{"ALTER TABLE t MODIFY c DECIMAL(24,4), MODIFY f DOUBLE", true},
	{"ALTER TABLE t MODIFY a INT NOT NULL, MODIFY b CHAR(2), MODIFY e ENUM('y', 'z')", true},
	{"ALTER TABLE t MODIFY a VARCHAR(20)", true},
	{"ALTER TABLE t DROP n, DROP COLUMN p;ALTER TABLE t ADD n TEXT", false},
	{"UPDATE t SET n = 'é😀';ALTER TABLE t CONVERT TO CHARACTER SET latin1", true},
	{"SET NAMES latin1;ALTER TABLE t RENAME COLUMN n TO `n\xe9`", false},
	{"SET sql_log_bin = 0;ALTER TABLE t ADD unlogged INT DEFAULT 3;SET sql_log_bin = 1;UPDATE t SET f = 0 WHERE id = 3", true},
	{"CREATE TABLE _new LIKE t;ALTER TABLE _new DROP q;INSERT INTO _new (id, a) VALUES (1, 1), (99, 2);RENAME TABLE t TO _old, _new TO t", true},
	{"ALTER TABLE t PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (50), PARTITION high VALUES LESS THAN MAXVALUE)", false},
	{"ALTER TABLE t TRUNCATE PARTITION high", true},
	{"TRUNCATE t;INSERT INTO t (id) VALUES (1), (2)", false},
}

func TestEachDDLIsFollowed(t *testing.T) {
	w := newWorld(t, smallTable...)
	w.config.Sources[0].Exclude = []string{"*._*"}
	w.sync("t")
	for _, c := range followed {
		before := len(w.log.String())
		w.exec(strings.Split(c.statements, ";")...)
		t.Log(c.statements)
		w.sync("t")
		if reads := strings.Contains(w.log.String()[before:], "read to the end"); reads != c.reads {
			t.Errorf("%s: the source was read again: %t", c.statements, reads)
		}
	}
}

// While the mirror is down the catalog moves on, so only the binlog can explain the rows in between.
func TestDDLIsFollowedAfterAnOutage(t *testing.T) {
	w := newWorld(t, smallTable...)
	w.config.Sources[0].Exclude = []string{"*._*"}
	w.sync("t")
	for _, part := range [][2]int{{0, 9}, {9, 16}, {16, len(followed)}} {
		w.stop()
		for i, c := range followed[part[0]:part[1]] {
			if w.exec(strings.Split(c.statements, ";")...); i%3 != 2 {
				w.exec("UPDATE t SET f = f + 1 WHERE id % 4 = 1")
			}
		}
		w.sync("t")
	}
}

func TestWhatCannotBeFollowedStopsOneTable(t *testing.T) {
	cases := map[string]struct {
		statements, message string
		resyncs             bool
	}{
		"dropped":   {"DROP TABLE @", "was dropped or renamed", false},
		"new_key":   {"ALTER TABLE @ DROP PRIMARY KEY, ADD PRIMARY KEY (a)", "primary key", false},
		"no_key":    {"ALTER TABLE @ DROP PRIMARY KEY", "no primary key", false},
		"key_type":  {"ALTER TABLE @ MODIFY id VARCHAR(9)", "key column id", false},
		"minimal":   {"SET binlog_row_image = MINIMAL;UPDATE @ SET a = 7", "binlog_row_image", true},
		"statement": {"SET transaction_isolation = 'REPEATABLE-READ', binlog_format = STATEMENT;UPDATE @ SET a = 7", "binlog_format", true},
		"partial":   {"SET binlog_row_value_options = PARTIAL_JSON;UPDATE @ SET j = JSON_SET(j, '$.a', 2)", "binlog_row_value_options", true},
		"cascade":   {"ALTER TABLE @ ADD CONSTRAINT up FOREIGN KEY (a) REFERENCES healthy (id) ON DELETE CASCADE", "foreign key up", false},
	}
	w := newWorld(t, "CREATE TABLE healthy (id INT PRIMARY KEY, a INT, j JSON)", `INSERT INTO healthy VALUES (1, 1, JSON_OBJECT('a', 1, 'b', REPEAT('x', 99)))`)
	for name := range cases {
		w.exec("CREATE TABLE t_"+name+" LIKE healthy", "INSERT INTO t_"+name+" SELECT * FROM healthy")
	}
	w.sync()
	for name, c := range cases {
		w.exec(strings.Split(strings.ReplaceAll(c.statements, "@", "t_"+name), ";")...)
	}
	w.exec("INSERT INTO healthy (id) VALUES (2)", "SET transaction_isolation = 'REPEATABLE-READ', binlog_format = STATEMENT",
		"CREATE DATABASE IF NOT EXISTS elsewhere", "CREATE TABLE IF NOT EXISTS elsewhere.sums (n INT)", "INSERT INTO elsewhere.sums SELECT COUNT(*) FROM healthy")
	wantError(t, w.mirror.Sync(w.ctx), "stopped")
	w.compare(w.db+".healthy", shardOf{w.server, "", w.db, "healthy"})
	for _, s := range w.mirror.Status() {
		c, stops := cases[strings.TrimPrefix(s.Table, w.db+".t_")]
		if stops != (s.Phase == Stopped) || !strings.Contains(s.Problem, c.message) {
			t.Errorf("%s is %s with the problem %q, want %q", s.Table, s.Phase, s.Problem, c.message)
		}
		if rows := w.rows(w.snapshot(s.Table)); stops && (len(rows) != 1 || rows[0]["a"] != "1") {
			t.Errorf("%s did not keep its rows: %v", s.Table, rows)
		}
	}
	var curable []string
	for name, c := range cases {
		if c.resyncs {
			curable, w.options.Resync = append(curable, "t_"+name), append(w.options.Resync, w.db+".t_"+name)
		} else {
			w.config.Sources[0].Exclude = append(w.config.Sources[0].Exclude, "*.t_"+name)
		}
	}
	w.start()
	w.sync(curable...)
}
