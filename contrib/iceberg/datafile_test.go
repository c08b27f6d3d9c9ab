package iceberg

import "testing"

func TestCutBoundsBecomeValidText(t *testing.T) {
	for _, c := range []struct{ cut, lower, upper string }{
		{"abc", "abc", "abc"},
		{"ab\xc3", "ab", "ac"},
		{"a\U0010FFFF\xe2\x82", "a\U0010FFFF", "b"},
		{"a\uD7FF\xc3", "a\uD7FF", "b"},
		{"\xf0\x9f", "", ""},
	} {
		lower, _ := wholeCharacters(c.cut, false)
		upper, ok := wholeCharacters(c.cut, true)
		if lower != c.lower || upper != c.upper || ok != (c.upper != "") {
			t.Errorf("%q gives %q to %q (%v), want %q to %q", c.cut, lower, upper, ok, c.lower, c.upper)
		}
	}
}

func TestLocationsAreSpelledForReaders(t *testing.T) {
	for location, want := range map[string]string{
		"/lake/t/":                            "/lake/t",
		"file:///lake/a%20b?prefix=t/":        "/lake/a b/t",
		"s3://lake?region=us-east-1":          "s3://lake",
		"s3://lake/b/?prefix=a/&endpoint=any": "s3://lake/a/b",
		"gs://lake/t":                         "gs://lake/t",
		"azblob://lake/t":                     "",
	} {
		if got, err := new(Options).root(location); got != want || (err != nil) != (want == "") {
			t.Errorf("%s gives %q, %v; want %q", location, got, err, want)
		}
	}
}
