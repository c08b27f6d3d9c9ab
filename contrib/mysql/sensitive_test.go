package mysql

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/mysqltest"
	"github.com/tarn-table/tarn/table"
)

func TestSensitiveColumns(t *testing.T) {
	w := newWorld(t, "CREATE TABLE t (email VARCHAR(40) PRIMARY KEY, note TEXT, ssn INT, born DATE, pay DECIMAL(30,2), phone TEXT)",
		"INSERT INTO t"+series(200)+"SELECT CONCAT('hush', i), 'hush', i % 2, '1990-01-02', 1234567890123456789012345.67, 'open' FROM n",
		"CREATE TABLE u (id INT PRIMARY KEY, ssn BIGINT)", "INSERT INTO u VALUES (1, 1), (2, NULL)")
	w.options.Keys = must(GenerateKeys())(t)
	w.config.Sensitive = Sensitive{Encrypt: []string{"EMAIL", "*.t.note", "born", "pay", "secret_*"}, Joinable: []string{"ssn"}}
	w.slowSnapshot()
	w.config.SnapshotInterval /= 80
	w.sync("t", "u")
	w.exec("UPDATE t SET email = 'hush-new' WHERE email = 'hush1'", "DELETE FROM t WHERE email = 'hush2'",
		"ALTER TABLE t RENAME COLUMN note TO remark, ADD secret_word VARCHAR(9) DEFAULT 'hush'", "INSERT INTO t (email, remark) VALUES ('hush-last', 'hush')")
	w.sync("t")

	mirrored, cursors := w.open(w.db+".t"), 0
	for commit, err := range mirrored.Timeline(w.ctx, 0) {
		check(t, err)
		snapshot := must(mirrored.Snapshot(w.ctx, &table.SnapshotOptions{Commit: table.Set(commit.Number)}))(t)
		for _, s := range must(decodeProgress(snapshot.Sources()["mysql:a"]))(t).shards {
			if s.Cursor != nil {
				must(w.options.Keys.Decrypt(s.Cursor))(t)
				cursors++
			}
		}
		for _, r := range w.rows(snapshot) {
			for name, value := range r {
				if _, err := w.options.Keys.Decrypt([]byte(value)); err != nil && name != "phone" {
					t.Fatalf("commit %d has %s in the clear", commit.Number, name)
				}
			}
		}
	}
	if cursors == 0 {
		t.Error("no commit has a cursor")
	}
	check(t, filepath.WalkDir(w.config.Lake, func(path string, entry fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte("hush")) || bytes.Contains(data, []byte(mysqltest.Password)) {
			t.Errorf("%s holds a secret", path)
		}
		return err
	}))
	if log := w.log.String(); strings.Contains(log, "hush") || strings.Contains(log, mysqltest.Password) || !strings.Contains(log, "in the clear: phone.") {
		t.Error("the log holds a secret, or does not point out the phone")
	}

	remarks, ssns := map[string]bool{}, map[string]bool{}
	for _, r := range w.rows(w.snapshot(w.db + ".t")) {
		remarks[r["remark"]], ssns[r["ssn"]] = true, true
	}
	one := string(must(w.options.Keys.Joinable([]byte("1")))(t))
	if joined := w.rows(w.snapshot(w.db + ".u")); len(remarks) != 200 || len(ssns) != 3 || !ssns[one] || joined[0]["ssn"]+joined[1]["ssn"] != one {
		t.Errorf("there are %d different remarks and %d different numbers, or they do not join", len(remarks), len(ssns))
	}

	right := w.options.Keys
	w.options.Keys = must(GenerateKeys())(t)
	w.start()
	wantError(t, w.mirror.Wait(), "other keys")
	w.options.Keys, w.config.Sensitive.Joinable = right, []string{"ssn", "phone"}
	w.start()
	wantError(t, w.mirror.Sync(w.ctx), "column phone is marked sensitive")
	w.options.Resync = []string{w.db + ".t"}
	w.start()
	w.sync("t")
	for _, r := range w.rows(w.snapshot(w.db + ".t")) {
		if r["phone"] == "open" {
			t.Fatal("the phone is still in the clear")
		}
	}
}

func TestKeysRoundTrip(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.json")
	keys := must(GenerateKeys())(t)
	check(t, keys.Save(path))
	if info := must(os.Stat(path))(t); info.Mode().Perm() != 0o600 || !errors.Is(keys.Save(path), fs.ErrExist) {
		t.Errorf("the file has the mode %s, or was overwritten", info.Mode())
	}
	sealed := must(keys.encryptColumn(repeated("text", 2), randomized))(t)
	if clear := must(must(LoadKeys(path))(t).DecryptColumn(sealed))(t); clear.Len() != 2 || clear.ValueString(1) != "text" {
		t.Errorf("got %v", clear)
	}
	for _, stored := range [][]byte{nil, {9}, sealed.Value(0)[:20], must(must(GenerateKeys())(t).Joinable(nil))(t)} {
		if _, err := keys.Decrypt(stored); !errors.Is(err, ErrWrongKeys) {
			t.Errorf("decrypting %x gave %v", stored, err)
		}
	}
}

func TestSpilledRowsAreEncrypted(t *testing.T) {
	b := must(newBacklog(0, t.TempDir()))(t)
	rows := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "c", Type: arrow.BinaryTypes.String}}, nil), []arrow.Array{repeated("hush", 3)}, 3)
	held := must(b.hold(column.Rows{Batch: rows, Deletes: []int32{1}}, 100, false))(t)
	defer b.release(held)
	onDisk := make([]byte, held.size)
	must(held.segment.file.ReadAt(onDisk, 0))(t)
	if got := must(b.load(held))(t); bytes.Contains(onDisk, []byte("hush")) || !array.RecordEqual(got.Batch, rows) || got.Deletes[0] != 1 {
		t.Errorf("the file is in the clear, or gave back %v", got)
	}
}
