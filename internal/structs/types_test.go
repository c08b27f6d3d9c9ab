package structs

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/schema"
)

type one[V any] struct{ V V }

// through encodes a value under a column type and decodes it as Out.
func through[Out, In any](columnType string, value In) string {
	table := arrow.NewSchema([]arrow.Field{nullable("v", must(schema.ParseType(columnType)))}, nil)
	rows := make([]one[*In], blockRows+2)
	rows[blockRows+1].V = &value
	batch, err := Encode(rows, table)
	var back []one[Out]
	if err == nil {
		back, err = Decode[one[Out]](batch)
	}
	var input *failure.Input
	switch {
	case err == nil:
		return fmt.Sprint(back[blockRows+1].V)
	case errors.As(err, &input) && input.Row == blockRows+2 && input.Column == "v":
		return "refused: " + input.Reason
	}
	return "failed: " + err.Error()
}

func TestValuesAreExactOrRefusedByRow(t *testing.T) {
	east := time.FixedZone("east", 3600)
	midnight := time.Date(1960, 5, 6, 0, 0, 0, 0, east)
	const id = "00112233-4455-6677-8899-aabbccddeeff"
	nines := strings.Repeat("9", 38)
	for i, c := range []struct{ got, want string }{
		{through[time.Time]("date", midnight), "1960-05-06 00:00:00 +0000 UTC"},
		{through[time.Time]("date", midnight.UTC()), "refused: 1960-05-05 23:00:00 +0000 UTC has a time of day"},
		{through[time.Time]("timestamp(ms,utc)", midnight), "1960-05-05 23:00:00 +0000 UTC"},
		{through[time.Time]("timestamp(ms)", midnight.Add(time.Millisecond)), "1960-05-06 00:00:00.001 +0000 UTC"},
		{through[time.Time]("timestamp(us,utc)", time.Unix(0, 1).UTC()), "refused: 1970-01-01 00:00:00.000000001 +0000 UTC is finer than the column's unit; call Truncate(time.Microsecond)"},
		{through[time.Time]("timestamp(ns,utc)", time.Time{}), "refused"},
		{through[time.Time]("timestamp(ns,utc)", time.Unix(0, math.MinInt64)), "1677-09-21 00:12:43.145224192"},
		{through[time.Time]("timestamp(ns,utc)", time.Unix(0, math.MinInt64).Add(-1)), "refused"},
		{through[time.Time]("timestamp(ns,utc)", time.Unix(0, math.MaxInt64)), "2262-04-11 23:47:16.854775807"},
		{through[time.Time]("timestamp(ns,utc)", time.Unix(0, math.MaxInt64).Add(1)), "refused"},
		{through[time.Duration]("time(ms)", 90*time.Minute), "1h30m0s"},
		{through[time.Duration]("time(ms)", time.Microsecond), "refused"},
		{through[time.Duration]("time(ns)", 24*time.Hour), "refused"},
		{through[time.Duration]("int64", 48*time.Hour), "48h"},
		{through[string]("decimal(5,2)", "-000.5"), "-0.50"},
		{through[string]("decimal(5,2)", "123.4500"), "123.45"},
		{through[string]("decimal(38,0)", "-"+nines), "-" + nines},
		{through[string]("decimal(38,38)", "."+nines), "0." + nines},
		{through[string]("decimal(5,2)", "1.234"), "refused"},
		{through[string]("decimal(5,2)", "1234"), "refused"},
		{through[string]("decimal(5,2)", "1,2"), "refused"},
		{through[string]("decimal(5,2)", ""), "refused"},
		{through[[]string]("list<decimal(5,2)>", []string{"1", "x"}), "refused"},
		{through[map[int]string]("map<int64,decimal(5,2)>", map[int]string{1: "2"}), "map[1:2.00]"},
		{through[string]("uuid", id), id},
		{through[string]("uuid", [16]byte{15: 1}), "00000000-0000-0000-0000-000000000001"},
		{through[string]("uuid", "nope"), "refused"},
		{through[[]byte]("fixed(2)", [2]byte{1, 2}), "[1 2]"},
		{through[int8]("int64", 127), "127"},
		{through[int8]("int64", 128), "refused: 128 does not fit Go type int8"},
		{through[uint64]("int64", -1), "refused"},
		{through[int64]("uint64", uint64(1<<63)), "refused"},
		{through[[]uint16]("list<int64>", []int{1, -1}), "refused"},
		{through[[3]int]("list<int64>", []int{1}), "refused"},
		{through[float32]("float64", 0.1), "refused"},
		{through[float32]("float64", math.NaN()), "NaN"},
		{through[int]("string", "1"), `failed: column "v": Go type int cannot hold a column of type string`},
	} {
		if !strings.HasPrefix(c.got, c.want) {
			t.Errorf("case %d: got %s, want %s", i, c.got, c.want)
		}
	}
}

func TestSchemaFollowsNamesAndTags(t *testing.T) {
	type row struct {
		ID, HTTPCode, UserIDs, Line2Text int32
		Skipped                          chan int    `tarn:"-"`
		Op                               string      `tarn:"_op"`
		Fee                              Opt[string] `tarn:"price,decimal(12, 2)"`
		Days                             []time.Time `tarn:",date"`
		Wall                             time.Time   `tarn:",ms,local"`
		At                               *time.Time
		Opens                            time.Duration `tarn:",ms"`
		Token                            [16]byte      `tarn:",uuid"`
	}
	want := "struct<id:int32,http_code:int32,user_ids:int32,line2_text:int32,price:decimal(12,2),days:list<date>," +
		"wall:timestamp(ms),at:timestamp(us,utc),opens:time(ms),token:uuid>"
	if got := describe(must(Schema[row]())); got != want {
		t.Errorf("got %s", got)
	}
}

func TestUnfitTypesAreRefused(t *testing.T) {
	type tree struct{ Children []tree }
	type chain struct{ *chain }
	type twice struct {
		A int
		B int `tarn:"a"`
	}
	type tagged struct {
		A int `tarn:",date"`
	}
	problem := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"tree is recursive":         problem(Schema[tree]()),
		"chain is recursive":        problem(Encode([]chain{{chain: nil}}, nil)),
		"two fields":                problem(Schema[twice]()),
		"does not suit":             problem(Schema[tagged]()),
		"must be a struct":          problem(Schema[int]()),
		"has no column type":        problem(Schema[one[any]]()),
		"no exported fields":        problem(Schema[one[struct{}]]()),
		"must be a scalar":          problem(Schema[one[map[*int]int]]()),
		"row 1: the row is a nil":   problem(Encode([]*one[int]{nil}, nil)),
		`"v": the struct has this`:  problem(Columns[one[int]](must(Schema[place]()))),
		`"v.v": the struct has thi`: problem(Columns[one[one[int]]](must(Schema[one[place]]()))),
	} {
		var input *failure.Input
		if !errors.As(err, &input) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
