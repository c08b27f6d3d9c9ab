package main

import (
	"slices"
	"strings"
	"testing"
)

func TestPutsAndDeletesOnEveryKindOfTable(t *testing.T) {
	for _, flags := range []string{
		"", "--type cow", "--index bloom --partition-by city", "--index bucket --buckets 2",
	} {
		t.Run(flags, func(t *testing.T) {
			s := orders(t, flags)
			s.ok("upsert @t -", `{"id":1,"v":2,"fee":null}`, `{"id":2,"v":0,"fee":0}`, `{"_op":"delete","id":3,"v":5}`, `{"id":2,"v":1,"city":"Pisa"}`)
			s.ok("upsert @t -", `{"id":3,"v":4}`)
			want := []string{`{"id":1,"v":2,"city":"Oslo","fee":null}`, `{"id":2,"v":1,"city":"Pisa","fee":20}`}
			for _, service := range []string{"verify @t", "compact @t --fold", "compact @t", "reindex @t", "maintain @t @t", "clean @t --retain 0s", "verify @t"} {
				s.ok(service)
				s.prints("scan @t", want...)
			}
			s.prints("get @t 2", want[1])
			s.fails(exitFailure, "no row has this key", "get @t 3")
			s.ok("delete @t -", `{"id":1}`)
			s.ok("purge @t --below 6")
			s.ok("upsert @t -", lima)
			s.prints("scan @t", want[1], lima)
		})
	}
}

func TestEveryTypeSurvivesEveryFormat(t *testing.T) {
	s := newShell(t)
	const columns = " --key id --column id=uuid --column b=binary --column d=decimal(20,2) --column day=date --column f=float32" +
		" --column clock=time(ms) --column local=timestamp(ns) --column at=timestamp(us,utc) --column u=uint64" +
		" --column m=map<int8,list<string>> --column s=struct<x:bool,y:fixed(1)>"
	rows := []string{
		`{"id":"00000000-0000-0000-0000-000000000001","b":"AP8=","d":123456789012345678.90,"day":"1969-12-31","f":"-Infinity","clock":"23:59:59.999",` +
			`"local":"2024-01-02T03:04:05.000000006","at":"2024-01-02T03:04:05Z","u":18446744073709551615,"m":{"-1":["é",null]},"s":{"x":true,"y":"AA=="}}`,
		`{"id":"00000000-0000-0000-0000-000000000002","b":null,"d":null,"day":null,"f":null,"clock":null,"local":null,"at":null,"u":null,"m":null,"s":null}`,
	}
	s.ok("create @t" + columns)
	s.ok("upsert @t -", rows...)
	for _, format := range []string{"parquet", "arrow"} {
		s.ok("scan @t -o @rows." + format)
		s.ok("create @" + format + " --key id --like @rows." + format)
		s.ok("upsert @"+format+" -", s.ok("scan @t --format "+format))
		s.prints("scan @"+format, rows...)
	}
}

func TestBadInputIsPlacedAndCommitsNothing(t *testing.T) {
	s := orders(t, "")
	s.write("good", `{"id":7,"v":1}`)
	s.ok("create @loose --key n --column n=int64 --column id=int64 --column v=int64")
	s.ok("upsert @loose -", `{"n":1,"id":1,"v":1}`, `{"n":2,"v":1}`)
	s.ok("scan @loose --columns id,v -o @keyless.parquet")
	s.ok("scan @loose -o @wide.parquet")
	s.write("cut.parquet", s.read("wide.parquet")[:100])
	for want, file := range map[string]string{
		`keyless.parquet: row 2: column "id"`:  "@keyless.parquet",
		`wide.parquet: column "n"`:             "@wide.parquet",
		"cut.parquet: the Parquet data is cut": "@cut.parquet",
		"nowhere: no such file":                "@nowhere",
	} {
		s.fails(exitFailure, want, "upsert @t @good "+file)
		s.fails(exitFailure, strings.Fields(want)[1], "overwrite @t @good "+file)
	}
	for want, line := range map[string]string{
		`column "id"`:                       `{"id":null,"v":1}`,
		`column "v"`:                        `{"id":1}`,
		`column "fee": expected an integer`: `{"id":1,"v":1,"fee":"free"}`,
		`column "_op"`:                      `{"id":1,"v":1,"_op":"drop"}`,
		`column "tip": the table has no such column; upsert --evolve`: `{"id":1,"v":1,"tip":1}`,
	} {
		s.fails(exitFailure, "standard input: line 3: "+want, "upsert @t @good -", oslo, "", line)
	}
	s.fails(exitFailure, `line 1: column "id"`, "upsert @t -", `{"v":1}`)
	s.fails(exitFailure, "no table", "upsert @nothing @good")
	s.fails(exitFailure, "already", "create @t --like @good --key id")
	s.fails(exitFailure, "--column sets another type", "create @u --like - --key id", `{"id":1.0}`)
	s.fails(exitFailure, "name its type with --column", "create @u --like - --key id", `{"id":1}`, `{"id":"a"}`)
	if timeline := s.ok("timeline @t"); strings.Count(timeline, "\n") != 2 {
		t.Errorf("the timeline is\n%s", timeline)
	}
}

func TestRejectFile(t *testing.T) {
	s := orders(t, "")
	code, _, stderr := s.run("upsert @t - --reject-file @bad", `{"id":4,"v":1}`, `{"id":5,`, "", `{"id":6,"fee":6}`, `{"id":7,"v":1}`)
	if code != 0 || stderr != "tarn: rejected 2 rows; see bad\n" {
		t.Errorf("exit %d: %s", code, stderr)
	}
	s.prints("scan @t --columns id --where id>3", `{"id":4}`, `{"id":7}`)
	lines := slices.Sorted(strings.Lines(s.read("bad")))
	if len(lines) != 2 || !strings.HasPrefix(lines[0], `{"file":"standard input","line":2,"reason":`) || !strings.HasSuffix(lines[0], `"text":"{\"id\":5,"}`+"\n") ||
		!strings.HasPrefix(lines[1], `{"file":"standard input","line":4,"column":"v",`) || !strings.HasSuffix(lines[1], `"record":{"id":6,"fee":6}}`+"\n") {
		t.Errorf("the reject file holds %q", lines)
	}
}

func TestSchemaChanges(t *testing.T) {
	s := orders(t, "")
	s.write("new", `{"id":1,"v":2,"tip":1.5,"unset":null,"at":{"x":1}}`)
	s.ok("upsert @t @new - --evolve", `{"id":2,"v":2,"tip":2}`)
	s.ok("alter @t --rename fee=price --drop city --add city=int32 --widen city=int64 --move tip=id --add at.y=string --retain 30d")
	s.prints("scan @t --where id<3",
		`{"id":1,"tip":1.5,"v":2,"price":10,"at":{"x":1,"y":null},"city":null}`, `{"id":2,"tip":2.0,"v":2,"price":20,"at":null,"city":null}`)
	s.mentions("info @t", "column city int64", "retain 720h")
	s.fails(exitFailure, "price", "evolve @t --widen price=int8")
}

func TestWritesByCondition(t *testing.T) {
	s := orders(t, "--partition-by city")
	s.ok("update @t --where fee>=20 --where city!=Lima --set fee=21")
	s.ok("update @t --where id=3 --set-null fee")
	s.prints("scan @t --columns fee", `{"fee":10}`, `{"fee":21}`, `{"fee":null}`)
	s.ok("delete @t --where fee<15")
	s.ok("drop-partition @t --where city=Lima")
	s.prints("scan @t --columns id", `{"id":2}`)
	s.write("more", `{"id":8,"v":1,"city":"Oslo"}`)
	s.ok("overwrite @t @more - --where city=Oslo", oslo)
	s.prints("scan @t --columns id", `{"id":1}`, `{"id":2}`, `{"id":8}`)
	s.fails(exitFailure, "standard input", "overwrite @t @more - --where city=Oslo", rome)
	s.fails(exitFailure, "no rows to write", "overwrite @t -")
	s.fails(exitFailure, "no rows to write", "overwrite @t - --reject-file @bad", `{"v":1}`)
	s.ok("overwrite @t -", lima)
	s.prints("scan @t", lima)
	s.ok("truncate @t")
	s.prints("scan @t --count", "0")
}

func TestLayoutChanges(t *testing.T) {
	s := orders(t, "")
	for _, c := range []struct{ service, fact string }{
		{"repartition @t --partition-by city", "in 3 partitions"},
		{"reindex @t --index bloom", "index bloom"},
		{"repartition @t --none", "in 1 partition"},
		{"cluster @t --by fee --rate 1GiB", "rows 3"},
	} {
		s.ok(c.service)
		s.mentions("info @t --count", c.fact)
		s.prints("scan @t", oslo, rome, lima)
	}
	s.ok("create @b --like @orders --key id --partition-by city --key-scope partition --index bucket --buckets 2 --bucket-rule city=O*=4")
	s.ok("upsert @b @orders")
	s.ok("rebucket @b --buckets 3 --where city=Rome")
	s.mentions("info @b", "bucket, 2 buckets, 4 for city=O*")
	s.prints("get @b 2 Rome", rome)
}

func TestSourcesFeedColumnGroups(t *testing.T) {
	s := newShell(t)
	s.ok("create @t --like - --key id --order-by v --group paid_v=fee --source orders,payments", `{"id":1,"v":1,"city":"a","paid_v":1,"fee":1}`)
	s.ok("upsert @t - --source orders --offset 7 --watermark 2024-01-02", `{"id":1,"v":5,"city":"Oslo"}`)
	if replay := s.ok("upsert @t - --source orders --offset 7", `{"id":1,"v":6,"city":"Rome"}`); !strings.HasPrefix(replay, "nothing to commit") {
		t.Errorf("a replay printed %s", replay)
	}
	s.ok("upsert @t - --source payments --from-position= --position a", `{"id":1,"paid_v":1,"fee":9}`)
	s.fails(exitFailure, "payments", "advance @t --source payments --from-position b --position c")
	s.prints("scan @t", `{"id":1,"v":5,"city":"Oslo","paid_v":1,"fee":9}`)
	s.fails(exitFailure, "payments", "wait @t --watermark 2024-01-01 --timeout 0s")
	s.mentions("advance @t --source payments --watermark 2024-01-01T01:00:00+01:00 --format jsonl", `"commit":3`)
	s.prints("wait @t --watermark 2024-01-01 --timeout 0s", "3")
	s.ok("retire-source @t payments")
	s.prints("wait @t --watermark 2024-01-02", "4")
	s.mentions("info @t", "watermark 2024-01-02T00:00:00Z source orders, offset 7", "retired", "ordered by paid_v")
}

func TestAScrubRewritesWhatHasNoLogs(t *testing.T) {
	s := orders(t, "")
	s.ok("compact @t")
	s.mentions("compact @t", "nothing to commit")
	s.mentions("compact @t --scrub", "scrub")
	s.prints("scan @t", oslo, rome, lima)
}

func TestOverdueMaintenanceIsDoneByAWriteOrForManyTables(t *testing.T) {
	const due = 25 // a base and 24 logs
	s := orders(t, "")
	s.ok("create @u --like @orders --key id")
	s.ok("create @v --like @orders --key id")
	for range due {
		for _, name := range []string{"@t", "@u", "@v"} {
			s.ok("upsert " + name + " @orders --no-maintenance")
		}
	}
	tended := func(name string) bool { return strings.Contains(s.ok("timeline "+name), "merge-logs") }
	if s.ok("upsert @t @orders"); !tended("@t") || tended("@u") {
		t.Errorf("tended after a write: %t; with --no-maintenance: %t", tended("@t"), tended("@u"))
	}
	if s.fails(exitFailure, "missing", "maintain @u @missing @v"); !tended("@u") || !tended("@v") {
		t.Errorf("tended before a missing table: %t; after it: %t", tended("@u"), tended("@v"))
	}
}
