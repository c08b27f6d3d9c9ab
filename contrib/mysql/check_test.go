package mysql

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql/internal/mysqltest"
)

func TestCheckSaysHowToFixADefaultServer(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, ownServer(t, "--gtid-mode=OFF", "--enforce-gtid-consistency=OFF", "--binlog-row-metadata=MINIMAL"), smallTable...)
	w.exec("REVOKE ALL ON *.* FROM tarn", "GRANT SELECT (id) ON t TO tarn", "SET GLOBAL binlog_row_image = MINIMAL")
	_, err := Start(w.ctx, w.config, nil)
	if _, ok := errors.AsType[*CheckError](err); !ok {
		t.Fatalf("got %v", err)
	}
	wantError(t, err, "gtid_mode", "binlog_row_metadata", "binlog_row_image", "REPLICATION SLAVE", "REPLICATION CLIENT")
	for _, f := range must(Check(w.ctx, w.config))(t) {
		statements := strings.Split(f.Fix, ";")
		w.exec(statements[:len(statements)-1]...)
	}
	if findings := must(Check(w.ctx, w.config))(t); len(findings) > 0 {
		t.Fatalf("after the fixes there is still %v", findings)
	}
	w.config.Sources[0].TLS = "unverified"
	w.sync("t")
	w.exec("DELETE FROM t WHERE id = 1")
	w.sync("t")
	w.config.Sources[0].TLS = "verify"
	_, err = Start(w.ctx, w.config, nil)
	wantError(t, err, "ca_file")
}

func TestTablesAreRefusedByName(t *testing.T) {
	w := newWorld(t, append(smallTable, "CREATE TABLE heap (a INT)", "CREATE TABLE floats (a DOUBLE PRIMARY KEY)", "CREATE VIEW v AS SELECT 1",
		"CREATE TABLE zero (d DATE PRIMARY KEY)", "INSERT INTO zero VALUES ('0000-00-00')",
		"CREATE TABLE people (id INT PRIMARY KEY, workEmail TEXT, zip TEXT, email_ok BOOL, address_id INT, ip TEXT)")...)
	w.config.Sensitive = Sensitive{Plain: []string{"ip"}, Encrypt: []string{"e_mail"}}
	w.options.Keys = must(GenerateKeys())(t)
	wantError(t, fmt.Errorf("%v", must(Check(w.ctx, w.config))(t)),
		w.db+".heap: it has no primary key", w.db+".floats: its key column a", "in the clear: workEmail.", `"e_mail" under [sensitive] matches no column`)
	w.start()
	wantError(t, w.mirror.Sync(w.ctx), w.db+".heap: it has no primary key", w.db+".floats stopped", "key column d has a zero")
	w.compare(w.db+".t", shardOf{w.server, "", w.db, "t"})
}

func TestPasswordsStayOutOfErrors(t *testing.T) {
	w := newWorld(t, smallTable...)
	file, source := filepath.Join(t.TempDir(), "password"), &w.config.Sources[0]
	check(t, os.WriteFile(file, []byte("hunter2\n"), 0o600))
	for _, c := range [][3]string{{"", file, "Access denied"}, {"hunter2", "", "not set"}, {"", "/hunter2", "password_file"}} {
		source.PasswordEnv, source.PasswordFile = c[0], c[1]
		_, err := Start(w.ctx, w.config, &w.options)
		if wantError(t, err, c[2]); strings.Contains(err.Error()+w.log.String(), "hunter2") {
			t.Errorf("the password is in %v", err)
		}
	}
	source.PasswordFile = file
	check(t, os.WriteFile(file, []byte(mysqltest.Password+"\n"), 0o600))
	w.sync("t")
}

func TestLoadConfig(t *testing.T) {
	const lake, source = "lake = 'lake'\n", "[[source]]\naddress = 'db'\nuser = 'u'\ntables = ['shop.*']\n"
	path := filepath.Join(t.TempDir(), "mirror.toml")
	load := func(text string) (*Config, error) {
		check(t, os.WriteFile(path, []byte(text), 0o600))
		return LoadConfig(path)
	}
	c := must(load(lake + "memory = '1.5GiB'\nidle_interval = '1m'\n" + source + "binlog_bytes_per_second = 1000"))(t)
	if c.Memory != 3<<29 || c.IdleInterval != time.Minute || c.Sources[0].BinlogBytesPerSecond != 1000 || c.Location("a.b") != filepath.Join(filepath.Dir(path), "lake", "a.b") {
		t.Errorf("got %+v", c)
	}
	if got := (&Config{Lake: "s3://b/mysql/?region=x"}).Location("a.b"); got != "s3://b/mysql/a.b?region=x" {
		t.Errorf("got the location %s", got)
	}
	if s := must(newServer(&c.Sources[0]))(t); s.Endpoint.Address != "db:3306" || s.Endpoint.TLS == nil || s.Endpoint.TLS.InsecureSkipVerify {
		t.Errorf("a remote server is not verified: %+v", s.Endpoint)
	}
	for text, want := range map[string]string{
		source:                                                      "lake",
		lake:                                                        "[[source]]",
		lake + source + source:                                      "needs a name",
		lake + source + "password = 'hunter2'":                      "password_env",
		lake + source + "password = hunter2":                        "line 6",
		lake + source + "table = 1":                                 `"source.table"`,
		lake + source + "exclude = ['shop']":                        "database.table",
		lake + source + "exclude = ['a.[']":                         "wildcards",
		lake + source + "tls = 'yes'":                               "tls",
		lake + source + "connections = -1":                          "negative",
		lake + "memory = 'lots'\n" + source:                         "memory",
		lake + "memory = 5\n" + source:                              "32MiB",
		lake + "idle_interval = 5\n" + source:                       "interval",
		lake + source + "[merge]\n'a/b' = []":                       "a/b",
		lake + strings.Replace(source, "'db'", "'u:hunter2@db'", 1): "no user or password",
	} {
		_, err := load(text)
		if wantError(t, err, want); strings.Contains(err.Error(), "hunter") {
			t.Errorf("the password is in %v", err)
		}
	}
}
