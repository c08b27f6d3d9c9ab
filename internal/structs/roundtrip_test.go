package structs

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/tarn-table/tarn/internal/schema"
)

type (
	label string
	stamp time.Time
	place struct {
		City string
		Zip  *uint16
		Tags []label
	}
	audit struct {
		UpdatedAt time.Time
		Flag      string // hidden by everything.Flag
	}
	everything struct {
		audit
		ID      int
		Flag    bool
		Tiny    int8
		Wide    uint64
		Ratio   float32
		Score   *float64
		Name    label
		Blob    []byte
		Hash    [3]byte
		Token   uuid.UUID
		Seen    stamp `tarn:",ns"`
		Opens   time.Duration
		Home    place
		Work    *place
		Stops   []place
		Grid    [][]*int32
		Pair    [2]int16
		Counts  map[string]int
		ByID    map[uint8]*place
		Note    Opt[string]
		Choices []Opt[bool]
	}
)

// fill sets v to a random value that survives a round trip.
func fill(r *rand.Rand, v reflect.Value) {
	t := v.Type()
	v = reflect.NewAt(t, v.Addr().UnsafePointer()).Elem()
	switch k := t.Kind(); {
	case isTime(t):
		v.Set(reflect.ValueOf(time.UnixMicro(r.Int64N(1<<52) - 1<<51).UTC()).Convert(t))
	case t == durationType:
		v.SetInt(r.Int64N(86400e6) * 1000)
	case isOpt(t):
		state := null + presence(r.IntN(2))
		if *(*presence)(v.Addr().UnsafePointer()) = state; state == set {
			fill(r, v.Field(1))
		}
	case k == reflect.Bool:
		v.SetBool(r.IntN(2) == 0)
	case v.CanInt():
		v.SetInt(int64(r.Uint64()))
	case v.CanUint():
		v.SetUint(r.Uint64())
	case v.CanFloat():
		v.SetFloat(r.NormFloat64())
	case k == reflect.String:
		v.SetString(strings.Repeat(string(rune('a'+r.IntN(400))), r.IntN(5)))
	case k == reflect.Struct:
		for i := range t.NumField() {
			fill(r, v.Field(i))
		}
	case k != reflect.Array && r.IntN(4) == 0:
	case k == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		fill(r, v.Elem())
	case k == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range r.IntN(4) {
			key, item := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			fill(r, key)
			fill(r, item)
			v.SetMapIndex(key, item)
		}
	default:
		if n := r.IntN(4); k == reflect.Slice {
			v.Set(reflect.MakeSlice(t, n, n))
		}
		for i := range v.Len() {
			fill(r, v.Index(i))
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func describe(s *arrow.Schema) string { return schema.FormatType(arrow.StructOf(s.Fields()...)) }

func TestRandomRowsSurviveARoundTrip(t *testing.T) {
	for seed, n := range []int{0, 1, 7, blockRows, 3*blockRows + 5} {
		r := rand.New(rand.NewPCG(uint64(seed), 1))
		rows := make([]everything, n)
		for i := range rows {
			fill(r, reflect.ValueOf(&rows[i]).Elem())
			rows[i].audit.Flag = ""
		}
		batch := must(Encode(rows, nil))
		if !batch.Schema().Equal(must(Schema[everything]())) {
			t.Fatalf("batch has schema %s", describe(batch.Schema()))
		}
		if !array.RecordEqual(batch, must(Encode(rows, batch.Schema()))) {
			t.Fatal("the same rows encoded differently")
		}
		for _, from := range []int{0, n / 3} {
			if got := must(Decode[everything](batch.NewSlice(int64(from), int64(n)))); !reflect.DeepEqual(got, rows[from:]) {
				t.Fatalf("%d rows differ from row %d on", n, from)
			}
		}
	}
}

func TestDecodedRowsOwnTheirMemory(t *testing.T) {
	type row struct {
		Text string
		Blob []byte
	}
	want := []*row{{"ab", []byte("cd")}, {"ef", []byte("gh")}}
	batch := must(Encode(want, nil))
	got := must(Decode[*row](batch))
	for _, column := range batch.Columns() {
		clear(column.Data().Buffers()[2].Bytes())
	}
	_ = append(got[0].Blob, 'x')
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v and %v", got[0], got[1])
	}
}

func TestAbsentFields(t *testing.T) {
	type Extra struct{ Left, Right int }
	type row struct {
		Op                 string `tarn:"_op"`
		Never, Some, Every Opt[int]
		*Extra
	}
	batch := must(Encode([]row{
		{Op: "upsert", Some: Set(1), Every: Null[int]()},
		{Op: "delete", Every: Set(2), Extra: &Extra{3, 4}},
		{Op: "upsert", Some: Null[int](), Every: Set(5)},
	}, nil))
	var got []string
	for i, column := range batch.Columns() {
		got = append(got, fmt.Sprint(batch.ColumnName(i), column))
	}
	want := `_op["upsert" "delete" "upsert"] some[1 (null) (null)] _absent.some[false true false] every[(null) 2 5] ` +
		`left[(null) 3 (null)] _absent.left[true false true] right[(null) 4 (null)] _absent.right[true false true]`
	if strings.Join(got, " ") != want {
		t.Errorf("got %s", got)
	}
	back := must(Decode[row](batch))
	if back[0].Extra != nil || *back[1].Extra != (Extra{3, 4}) || !back[0].Never.IsAbsent() || !back[0].Every.IsNull() || back[1].Op != "delete" {
		t.Errorf("decoded %+v", back)
	}
	if names := must(Columns[row](must(Schema[row]()))); strings.Join(names, " ") != "never some every left right" {
		t.Errorf("columns %v", names)
	}
}

func TestOptInJSON(t *testing.T) {
	var row struct {
		A, B, C Opt[int] `json:",omitzero"`
	}
	const text = `{"B":null,"C":0}`
	if err := json.Unmarshal([]byte(text), &row); err != nil {
		t.Fatal(err)
	}
	if _, ok := row.C.Get(); !row.A.IsAbsent() || !row.B.IsNull() || !ok {
		t.Errorf("read %+v", row)
	}
	if got := string(must(json.Marshal(row))); got != text {
		t.Errorf("wrote %s", got)
	}
	if json.Unmarshal([]byte(`{"A":"x"}`), &row) == nil {
		t.Error("a string was read as an int")
	}
}

type waybill struct {
	ID                         string
	Version                    int64
	UpdatedAt                  time.Time
	Customer                   int64
	Origin, Destination, State string
	Address                    Opt[string]
	Weight                     float64
	FeeCents                   int64
	Pieces                     int32
	Insured                    bool
}

func waybills(n int) []waybill {
	rows := make([]waybill, n)
	for i := range rows {
		at := time.UnixMicro(int64(i) * 1e7).UTC()
		rows[i] = waybill{fmt.Sprintf("%036d", i), 1, at, 7, "city-012", "city-345", "sorting", Set("12 Road 34, Block 5, District 6"), 1.5, 950, 2, i%5 == 0}
	}
	return rows
}

func TestFlatRowsAllocateByBlock(t *testing.T) {
	rows := waybills(20_000)
	allocations := testing.AllocsPerRun(1, func() { must(Decode[waybill](must(Encode(rows, nil)))) })
	if allocations > float64(len(rows))/10 {
		t.Errorf("%v allocations for %d rows", allocations, len(rows))
	}
}

func BenchmarkEncode(b *testing.B) {
	rows := waybills(100_000)
	for b.Loop() {
		must(Encode(rows, nil))
	}
}

func BenchmarkDecode(b *testing.B) {
	batch := must(Encode(waybills(100_000), nil))
	for b.Loop() {
		must(Decode[waybill](batch))
	}
}
