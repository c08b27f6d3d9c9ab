package mysql

import (
	"regexp"
	"strings"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
)

// seal is how a column is encrypted. The numbers are stored in tables.
type seal byte

const (
	unsealed seal = iota
	randomized
	deterministic
)

// matchesColumn ignores letter case, so that it errs towards encrypting.
func matchesColumn(patterns []string, t ddl.Table, name string) bool {
	lowered := make([]string, len(patterns))
	for i, pattern := range patterns {
		lowered[i] = strings.ToLower(pattern)
	}
	return matches(lowered, strings.ToLower(t.Database), strings.ToLower(t.Name), strings.ToLower(name))
}

// sealFor returns how the config wants a column stored. A key must be found
// again, so it is never randomized.
func (s *Sensitive) sealFor(t ddl.Table, name string, key bool) seal {
	switch encrypt := matchesColumn(s.Encrypt, t, name); {
	case matchesColumn(s.Joinable, t, name), encrypt && key:
		return deterministic
	case encrypt:
		return randomized
	}
	return unsealed
}

var (
	wordStart     = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	sensitiveName = regexp.MustCompile(`(^|[_ ])(e_?mail|(tele)?phone|mobile|msisdn|ssn|social_security|passport|national_id|` +
		`tax_id|id_card|drivers?_licen[cs]e|iban|account_number|credit_card|card_(no|num|number)|pan|cvv|cvc|pass(word|wd)|pwd|` +
		`secret|token|api_key|private_key|dob|birth(_?date|day)?|salary|address|street|ip|(first|last|full|sur)_?name)($|[_ \d])`)
)

// overlooks reports whether a column seems sensitive and the config is silent on it.
func (s *Sensitive) overlooks(t ddl.Table, c column.Column) bool {
	name := strings.ToLower(wordStart.ReplaceAllString(c.Name, "${1}_$2"))
	flagOrReference := c.Type.Kind == column.Bit || c.Type.Kind == column.Timestamp || c.Type.Kind == column.Enum ||
		c.Type.Kind == column.Int && (c.Type.Size == 1 || strings.HasSuffix(name, "_id"))
	return sensitiveName.MatchString(name) && !flagOrReference &&
		s.sealFor(t, c.Name, false) == unsealed && !matchesColumn(s.Plain, t, c.Name)
}
