package mysql

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
)

// patternForm describes the parts that a kind of pattern may have.
type patternForm struct {
	parts   []int
	example string
}

var (
	tablePattern  = patternForm{[]int{2}, "database.table"}
	columnPattern = patternForm{[]int{1, 3}, "column or database.table.column"}
)

func checkPatterns(form patternForm, lists ...[]string) error {
	for _, pattern := range slices.Concat(lists...) {
		parts := strings.Split(pattern, ".")
		malformed := func(part string) bool {
			_, err := path.Match(part, "")
			return part == "" || err != nil
		}
		if !slices.Contains(form.parts, len(parts)) || slices.ContainsFunc(parts, malformed) {
			return fmt.Errorf("the pattern %q is not of the form %s, with *, ? and [a-z] as wildcards", pattern, form.example)
		}
	}
	return nil
}

// matches reports whether any pattern matches the last parts of a name.
func matches(patterns []string, name ...string) bool {
	plain := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") } // no wildcard matches a slash
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		parts := strings.Split(pattern, ".")
		return slices.EqualFunc(parts, name[len(name)-len(parts):], func(part, name string) bool {
			ok, _ := path.Match(plain(part), plain(name))
			return ok
		})
	})
}

func (s *Source) selects(t ddl.Table) bool {
	return !source.IsSystem(t.Database) && matches(s.Tables, t.Database, t.Name) && !matches(s.Exclude, t.Database, t.Name)
}

// tableFor returns the name of the Tarn table that holds a source table. Of
// several merges that match, the first by name takes it, and Check objects.
func (c *Config) tableFor(t ddl.Table) string {
	if merges := c.mergesOf(t); len(merges) > 0 {
		return merges[0]
	}
	return escapeTable(t)
}

func escapeTable(t ddl.Table) string { return escapeName(t.Database) + "." + escapeName(t.Name) }

func (c *Config) mergesOf(t ddl.Table) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Merge)), func(name string) bool {
		return !matches(c.Merge[name], t.Database, t.Name)
	})
}

// escapeName makes a name safe in a path, and keeps different names different.
func escapeName(name string) string {
	var out strings.Builder
	for _, r := range name {
		if r == '_' || r == '-' || unicode.IsLetter(r) || unicode.IsDigit(r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "@%04x", r)
		}
	}
	return out.String()
}

// Location returns where the table of a name lies, for table.Open. The name is
// "database.table", or a key of Merge.
func (c *Config) Location(name string) string {
	if !strings.Contains(c.Lake, "://") {
		return filepath.Join(c.Lake, name)
	}
	folder, query, hasQuery := strings.Cut(c.Lake, "?")
	location := strings.TrimSuffix(folder, "/") + "/" + url.PathEscape(name)
	if hasQuery {
		location += "?" + query
	}
	return location
}
