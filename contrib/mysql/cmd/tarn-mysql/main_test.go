package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/contrib/mysql/internal/mysqltest"
	"github.com/tarn-table/tarn/table"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestFromKeysToDecryptedRows(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	run := func(input string, fails bool, want string, args ...string) {
		t.Helper()
		var output bytes.Buffer
		command := newCommand()
		command.SetArgs(args)
		command.SetIn(strings.NewReader(input))
		command.SetOut(&output)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		command.SetErr(writerFunc(func(line []byte) (int, error) {
			if bytes.Contains(line, []byte("most_lag")) {
				interrupt()
			}
			return output.Write(line)
		}))
		err := command.ExecuteContext(ctx)
		if text := fmt.Sprint(&output, err); (err != nil) != fails || !strings.Contains(text, want) || strings.Contains(text, mysqltest.Password) {
			t.Fatalf("%q gave %v, want %q in:\n%s", args, err, want, &output)
		}
	}
	dir, template := t.TempDir(), t.TempDir()
	check(mysqltest.Initialize(template))
	server, err := mysqltest.Start(template, t.TempDir())
	check(err)
	defer server.Stop()
	check(server.Exec("CREATE DATABASE shop", "CREATE TABLE shop.users (id INT PRIMARY KEY, email TEXT)", "INSERT INTO shop.users VALUES (1, 'a@b')"))
	config, keys := filepath.Join(dir, "mirror.toml"), filepath.Join(dir, "keys.json")
	check(errors.Join(os.WriteFile(filepath.Join(dir, "password"), []byte(mysqltest.Password), 0o600), os.WriteFile(config, fmt.Appendf(nil, `
		lake = "lake"
		[[source]]
		address = %q
		user = "tarn"
		password_file = "password"
		tables = ["shop.*"]
		[sensitive]
		keys_file = "keys.json"
		encrypt = ["email"]`, server.Address), 0o600)))

	run("", true, "keys.json", "run", "--once", "--progress=0", config)
	run("", false, "", "keygen", keys)
	run("", false, "ready", "check", config)
	run("", false, "snapshot", "status", config)
	run("", false, "caught up", "run", "--once", "--progress=0", config)
	run("", false, "most_lag", "run", "--progress", "50ms", config)
	run("", false, `"phase":"streaming"`, "status", "--format", "jsonl", config)
	run("", true, "shop.users", "run", "--once", "--progress=0", "--resync", "users", config)
	check(server.Exec("CREATE TABLE shop.heap (a INT)"))
	run("", true, "shop.heap: it has no primary key", "check", config)
	run("", true, "table shop.heap stopped", "run", "--once", "--progress=0", config)

	users, err := table.Open(t.Context(), filepath.Join(dir, "lake", "shop.users"), nil)
	check(err)
	defer func() { check(users.Close(t.Context())) }()
	snapshot, err := users.Snapshot(t.Context(), nil)
	check(err)
	rows, err := snapshot.Scan(t.Context(), nil)
	check(err)
	var lines []json.RawMessage
	for batch, err := range rows.All() {
		check(err)
		text, err := batch.MarshalJSON()
		check(errors.Join(err, json.Unmarshal(text, &lines)))
	}
	run(string(lines[0])+`{"email": null}`, false, `{"email":"a@b","id":1}`+"\n"+`{"email":null}`, "decrypt", keys, "email")
	run(string(lines[0]), true, "id is not encrypted", "decrypt", keys, "id")
}
