// Package gtid holds sets of MySQL transaction ids, which are positions in a
// binlog that stay valid when another server takes over.
package gtid

import (
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
)

// ID names one transaction.
type ID struct {
	Server uuid.UUID
	Tag    mysql.Tag
	Number int64
}

// Set is a set of transactions. Only Add changes one; all else may share it.
type Set struct{ ids mysql.MysqlGTIDSet }

// Parse reads a set as the server prints it.
func Parse(text string) (Set, error) {
	parsed, err := mysql.ParseMysqlGTIDSet(text)
	if err != nil {
		return Set{}, fmt.Errorf("reading the GTID set %q: %w", text, err)
	}
	return Set{*parsed.(*mysql.MysqlGTIDSet)}, nil
}

func (s Set) String() string { return s.ids.String() }

// Encode returns the set as a request for the binlog carries it.
func (s Set) Encode() []byte { return s.ids.Encode() }

// Clone returns a copy that Add may change.
func (s Set) Clone() Set { return Set{*s.ids.Clone().(*mysql.MysqlGTIDSet)} }

// Add adds a transaction.
func (s *Set) Add(id ID) {
	if spans := s.ids[id.Server][id.Tag]; len(spans) > 0 && spans[len(spans)-1].Stop == id.Number {
		spans[len(spans)-1].Stop++
		return
	}
	s.addSpans(id.Server, id.Tag, mysql.Interval{Start: id.Number, Stop: id.Number + 1})
}

func (s *Set) addSpans(server uuid.UUID, tag mysql.Tag, spans ...mysql.Interval) {
	if s.ids == nil {
		s.ids = mysql.NewMysqlGTIDSet()
	}
	if s.ids[server] == nil {
		s.ids[server] = map[mysql.Tag]mysql.IntervalSlice{}
	}
	s.ids[server][tag] = append(s.ids[server][tag], spans...).Normalize()
}

// Has reports whether the set has a transaction.
func (s Set) Has(id ID) bool {
	return slices.ContainsFunc(s.ids[id.Server][id.Tag], func(span mysql.Interval) bool {
		return span.Start <= id.Number && id.Number < span.Stop
	})
}

// Contains reports whether s has all of other's transactions.
func (s Set) Contains(other Set) bool { return s.ids.Contain(&other.ids) }

// Union returns the transactions in either set.
func (s Set) Union(other Set) Set {
	if s.Contains(other) {
		return s
	}
	union := s.Clone()
	for server, tags := range other.ids {
		for tag, spans := range tags {
			union.addSpans(server, tag, spans...)
		}
	}
	return union
}

// Intersect returns the transactions in both sets.
func (s Set) Intersect(other Set) (both Set) {
	for server, tags := range s.ids {
		for tag, spans := range tags {
			for _, a := range spans {
				for _, b := range other.ids[server][tag] {
					if start, stop := max(a.Start, b.Start), min(a.Stop, b.Stop); start < stop {
						both.addSpans(server, tag, mysql.Interval{Start: start, Stop: stop})
					}
				}
			}
		}
	}
	return both
}
