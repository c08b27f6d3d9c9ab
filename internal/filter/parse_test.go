package filter

import (
	"errors"
	"testing"

	"github.com/tarn-table/tarn/internal/failure"
)

var parseCases = map[string]string{
	"n>=5":                    "n >= '5'",
	" s.a <> -1 ":             "s.a != '-1'",
	"t==a=b is null":          "t = 'a=b is null'",
	`"a=b" < 'it''s'`:         "a=b < 'it''s'",
	"t=''":                    "t = ''",
	"t^=ab":                   "t ^= 'ab'",
	"my column IS NULL":       "my column is null",
	"f is  not null":          "f is not null",
	`t in (a, 'b,c' , ")")`:   "t in ('a', 'b,c', ')')",
	"n not in()":              "not (n in ())",
	"at<2024-01-01 10:00:00Z": "at < '2024-01-01 10:00:00Z'",
}

func TestParse(t *testing.T) {
	for text, want := range parseCases {
		if e, err := Parse(text); err != nil || e.String() != want {
			t.Errorf("%q: got %s, %v", text, e, err)
		}
	}
	for _, text := range []string{"", "n", "=1", "n=", "n=>1", "n='a", "n='a'b", "'n'x=1", "n in (1", "n in (1,)", "n in ('a'b)", "n is nul"} {
		if e, err := Parse(text); err == nil {
			t.Errorf("%q parsed as %s", text, e)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range parseCases {
		f.Add(text)
	}
	columns := exampleColumns()
	f.Fuzz(func(t *testing.T, text string) {
		e, err := Parse(text)
		var b *Bound
		if err == nil {
			b, err = Bind(e, example)
		}
		if _, named := errors.AsType[*failure.Input](err); named {
			return
		}
		if rows := must(b.Match(columns, 4)); err != nil || b == nil || len(rows) > 4 {
			t.Errorf("%s: got %v, %v", e, rows, err)
		}
	})
}
