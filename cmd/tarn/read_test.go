package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"
)

func TestScanOptions(t *testing.T) {
	s := orders(t, "")
	s.ok("compact @t")
	s.ok("upsert @t - --no-maintenance", `{"id":1,"v":2,"fee":99}`)
	s.prints("scan @t --where fee>10 --where city^=R --columns city,id", `{"city":"Rome","id":2}`)
	s.prints("scan @t --where fee>=30 --count", "2")
	s.prints("scan @t --read-optimized", oslo, rome, lima)
	s.prints("scan @t --limit 2 --columns v --as-of 1", `{"v":1}`, `{"v":1}`)
	s.prints("scan @t --as-of 0")
	s.prints("scan @t --as-of 2999-01-01 --where id=1 --columns city,fee --format table", "city  fee", "Oslo   99")
	s.prints("get @t 1 --as-of 1 --columns fee", `{"fee":10}`)
	s.fails(exitFailure, "nope", "scan @t --columns nope")
	s.fails(exitFailure, "fee", "scan @t --where fee=many")
	s.fails(exitFailure, "99", "scan @t --as-of 99")
	if _, _, stats := s.run("scan @t --stats"); !json.Valid([]byte(stats)) {
		t.Errorf("the statistics are %s", stats)
	}
	if _, _, log := s.run("upsert @t @orders --verbose"); !strings.Contains(log, "level=") {
		t.Errorf("the log is %s", log)
	}
}

func TestChangesPipeIntoUpsert(t *testing.T) {
	s := orders(t, "")
	s.ok("upsert @t -", `{"id":1,"v":2,"fee":null}`, `{"_op":"delete","id":2,"v":2}`)
	for _, format := range []string{"jsonl", "arrow", "parquet"} {
		s.ok("create @" + format + " --like @orders --key id --order-by v")
		s.ok("upsert @"+format+" -", s.ok("changes @t --from 0 --to 1 --format "+format))
		s.prints("scan @"+format, oslo, rome, lima)
		s.ok("upsert @"+format+" -", s.ok("changes @t --from 1 --before --format "+format))
		s.prints("scan @"+format, `{"id":1,"v":2,"city":"Oslo","fee":null}`, lima)
	}
	s.mentions("changes @t --from 1 --before --where id=1", `"_before":`+oslo)
	s.ok("restore @t --to 1")
	s.ok("upsert @jsonl - --replace", s.ok("changes @t --from 2"))
	s.prints("scan @jsonl", oslo, rome, lima)
}

func TestCursor(t *testing.T) {
	s := orders(t, "")
	s.fails(exitFailure, "cannot write", "changes @t --cursor c -o @missing/out")
	s.prints("changes @t --cursor c --columns id", `{"_op":"upsert","id":1}`, `{"_op":"upsert","id":2}`, `{"_op":"upsert","id":3}`)
	s.ok("changes @t --cursor c -o @none.parquet")
	s.ok("upsert @t @none.parquet")
	s.ok("delete @t -", `{"id":2}`)
	s.ok("clean @t --retain 0s")
	s.prints("changes @t --cursor c --columns id", `{"_op":"delete","id":2}`)
	s.prints("changes @t --cursor c")
}

func TestFollow(t *testing.T) {
	s := orders(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	reader, stdout := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- run(ctx, s.args("changes @t --from 0 --follow --each-commit --where id=1 --columns fee"), nil, stdout, io.Discard)
		stdout.Close()
	}()
	lines := bufio.NewScanner(reader)
	for _, fee := range []string{"10", "11"} {
		if lines.Scan(); !strings.Contains(lines.Text(), `"fee":`+fee) {
			t.Errorf("got %q, want fee %s", lines.Text(), fee)
		}
		if fee == "10" {
			s.ok("upsert @t -", `{"id":1,"v":2,"fee":11}`)
		}
	}
	if cancel(); <-code != exitInterrupted {
		t.Error("following did not end as an interruption")
	}
}

func TestPinsOutliveCleaning(t *testing.T) {
	s := orders(t, "")
	s.ok("overwrite @t -", lima)
	s.ok("pin @t monday --as-of 1 --ttl 7d")
	s.ok("overwrite @t -", rome)
	s.mentions("clean @t --retain 0s --dry-run", ".parquet", "would delete")
	s.prints("scan @t --as-of 2", lima)
	s.ok("clean @t --retain 0s")
	s.fails(exitFailure, "tarn:", "scan @t --as-of 2")
	s.mentions("info @t", "pin monday, commit 1")
	s.ok("restore @t --to monday")
	s.ok("unpin @t monday")
	s.fails(exitFailure, "monday", "scan @t --as-of monday")
	s.prints("scan @t", oslo, rome, lima)
}

func TestReportsAsJSON(t *testing.T) {
	s := orders(t, "")
	var commit struct{ Commit, Puts int64 }
	if err := json.Unmarshal([]byte(s.ok("timeline @t --from 0 --format jsonl")), &commit); err != nil || commit.Commit != 1 || commit.Puts != 3 {
		t.Errorf("commit %+v, %v", commit, err)
	}
	var info report
	if err := json.Unmarshal([]byte(s.ok("info @t --count --format jsonl")), &info); err != nil || info.Rows != 3 || info.OrderBy != "v" || len(info.Columns) != 4 {
		t.Errorf("info %+v, %v", info, err)
	}
}

func TestRestoreSaysWhatItUndoes(t *testing.T) {
	s := orders(t, "")
	s.ok("upsert @t - --source feed --offset 4", oslo)
	s.ok("upsert @t - --source feed --offset 9 --writer nightly", `{"id":1,"v":9,"fee":0}`)
	s.mentions("restore @t --to 2 --dry-run", "by nightly")
	s.fails(0, `source "feed" would go back to its start`, "restore @t --to 1 --dry-run")
	s.prints("get @t 1 --columns fee", `{"fee":0}`)
	s.fails(0, `source "feed" went back to offset 4`, "restore @t --to 2")
	s.prints("scan @t", oslo, rome, lima)
}
