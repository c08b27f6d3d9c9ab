package schema

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

func dotted(path string) []string { return strings.Split(path, ".") }

const changeable = "k:int32,l:list<struct<a:int8,b:float32>>,m:map<int8,uint8>"

func TestApply(t *testing.T) {
	s := schemaOf(changeable, "k")
	changed := must(s.Apply(
		Add(dotted("n"), arrow.BinaryTypes.LargeString), Move(dotted("n"), ""), Move(dotted("k"), "l"),
		Rename(dotted("l.element.a"), "c"), Widen(dotted("l.element.c"), typeOf("int64")),
		Drop(dotted("l.element.b")), Add(dotted("l.element.b"), typeOf("date")), Widen(dotted("m.value"), typeOf("int16")),
	))
	if got := columnsOf(changed); got != "n:string,l:list<struct<c:int64,b:date>>,k:int32,m:map<int8,int16>" {
		t.Errorf("got %s", got)
	}
	inner := func(s *Schema, i int) int { return FieldID(children(children(s.Field(s.Index("l")).Type)[0].Type)[i]) }
	if inner(changed, 0) != inner(s, 0) || inner(changed, 1) <= s.lastID || changed.ID(2) != s.ID(0) {
		t.Error("only an added field may have a new id, and it must")
	}
	if !s.Equal(schemaOf(changeable, "k")) || s.Equal(changed) {
		t.Error("Apply changed its receiver")
	}
}

func TestApplyRefuses(t *testing.T) {
	flag := typeOf("bool")
	for _, c := range []struct {
		change Change
		reason string
	}{
		{Change{}, "names no column"},
		{Add(dotted("k"), flag), "exists already"},
		{Add(dotted("K"), flag), "more than case"},
		{Add(dotted("_op"), flag), "reserved"},
		{Add(dotted("x"), nil), "no type"},
		{Add(dotted("k.x"), flag), "only the fields of a struct"},
		{Add(dotted("x.y"), flag), "no such column"},
		{Rename(dotted("l"), "m"), "taken"},
		{Drop(dotted("k")), "required"},
		{Drop(dotted("l.element")), "only the fields of a struct"},
		{Move(dotted("k"), "k"), "no other field"},
		{Widen(dotted("m.key"), typeOf("int16")), "key cannot change"},
		{Widen(dotted("l"), flag), "one by one"},
	} {
		_, err := schemaOf(changeable, "k").Apply(c.change)
		wantRefusal(t, err, strings.Join(c.change.path, "."), 0, c.reason)
	}
	_, err := schemaOf("s:struct<a:bool>").Apply(Drop(dotted("s.a")))
	wantRefusal(t, err, "s.a", 0, "only field")
}

func TestWiden(t *testing.T) {
	for pair, allowed := range map[string]bool{
		"int8 int64": true, "uint8 int16": true, "uint16 uint32": true, "uint32 int64": true, "float32 float64": true,
		"decimal(5,2) decimal(9,2)": true, "date date": true,
		"int16 int8": false, "int8 uint16": false, "uint8 int8": false, "uint32 uint64": false, "int32 float64": false,
		"float64 float32": false, "decimal(5,2) decimal(9,3)": false, "decimal(5,2) decimal(4,2)": false,
		"timestamp(ms) timestamp(us)": false, "string binary": false,
	} {
		from, to, _ := strings.Cut(pair, " ")
		if _, err := schemaOf("c:" + from).Apply(Widen(dotted("c"), typeOf(to))); (err == nil) != allowed {
			t.Errorf("%s: %v", pair, err)
		}
	}
}

func TestAdditions(t *testing.T) {
	s := schemaOf("k:int32,l:list<struct<a:int8>>,s:string")
	untyped := arrow.Field{Name: "later", Type: arrow.Null}
	input := arrow.NewSchema(append(
		arrowSchema("_op:string,l:list<struct<z:date,a:int64>>,n:uuid,s:struct<x:bool>").Fields(),
		untyped,
		arrow.Field{Name: "empty", Type: arrow.ListOf(arrow.Null)},
		arrow.Field{Name: "part", Type: arrow.StructOf(untyped, arrow.Field{Name: "b", Type: typeOf("bool")})},
	), nil)
	grown := must(s.Apply(s.Additions(input)...))
	if got := columnsOf(grown); got != "k:int32,l:list<struct<a:int8,z:date>>,s:string,n:uuid,part:struct<b:bool>" {
		t.Errorf("got %s", got)
	}
	if more := grown.Additions(input); len(more) > 0 {
		t.Errorf("%d more additions", len(more))
	}
}

func TestRestoredAndWidest(t *testing.T) {
	first := schemaOf("a:uint8,s:struct<b:float32>")
	second := must(first.Apply(Widen(dotted("a"), typeOf("uint16")), Widen(dotted("s.b"), typeOf("float64")), Add(dotted("x"), typeOf("bool"))))
	third := must(second.Restored(first).Apply(Widen(dotted("a"), typeOf("int16")), Add(dotted("x"), typeOf("date"))))
	if third.ID(2) == second.ID(2) {
		t.Error("an id was given twice")
	}
	if got := columnsOf(third.Widest(second)); got != "a:int32,s:struct<b:float64>,x:date" {
		t.Errorf("got %s", got)
	}
}

func TestProject(t *testing.T) {
	old := schemaOf("c:map<string,list<struct<a:int8,b:string,c:decimal(3,1)>>>")
	field := func(name string) []string { return dotted("c.value.element." + name) }
	now := must(old.Apply(
		Rename(field("a"), "z"), Widen(field("z"), typeOf("int32")), Drop(field("b")), Add(field("b"), typeOf("string")),
		Move(field("c"), ""), Widen(field("c"), typeOf("decimal(9,1)")),
	))
	from, to := old.Field(0), now.Field(0)
	stored := must(Literals([]any{nil, `{"k":[{"a":-3,"b":"gone","c":1.5},null]}`}, from))
	projected := must(Project(stored, from, to))
	wantValues(t, projected, to, `null {"k":[{"c":1.5,"z":-3,"b":null},null]}`)
	wantValues(t, must(Project(projected, to, from)), from, `null {"k":[{"a":-3,"b":null,"c":1.5},null]}`)

	_, err := Project(must(Literal(`{"k":[{"z":300}]}`, to)), to, from)
	wantRefusal(t, err, "c.value.element.a", 1, "cannot hold")

	withoutIDs := must(Convert(stored, arrow.Field{Type: typeOf(FormatType(from.Type))}))
	wantValues(t, must(Project(withoutIDs, from, to)), to, `null {"k":[{"c":1.5,"z":-3,"b":null},null]}`)

	if testing.AllocsPerRun(10, func() { projected = must(Project(stored, from, from)) }) > 0 || projected != stored {
		t.Error("projecting to the same field is not free")
	}
}
