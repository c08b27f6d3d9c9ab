package structs

import (
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/schema"
)

// taggedType returns the column type that a tag's options ask for.
func (s *shape) taggedType(path, options string) (arrow.DataType, error) {
	text := strings.ReplaceAll(options, " ", "")
	unit, local := strings.CutSuffix(text, ",local")
	if text == "local" {
		unit, local = "us", true
	}
	if unit == "ms" || unit == "us" || unit == "ns" {
		switch {
		case local:
			text = "timestamp(" + unit + ")"
		case s.kind == kindDuration:
			text = "time(" + unit + ")"
		default:
			text = "timestamp(" + unit + ",utc)"
		}
	}
	t, err := schema.ParseType(text)
	if err != nil || !s.adapts(t) {
		return nil, failure.Inputf(path, "tag option %q does not suit Go type %s", options, s.goType)
	}
	return t, nil
}

// adapts reports whether t is one of the column types that an ambiguous Go
// type can stand for.
func (s *shape) adapts(t arrow.DataType) bool {
	if t == nil {
		return false
	}
	switch id := t.ID(); s.kind {
	case kindTime:
		return id == arrow.TIMESTAMP || id == arrow.DATE32
	case kindDuration:
		return id == arrow.TIME32 || id == arrow.TIME64 || id == arrow.INT64
	case kindString:
		return id == arrow.STRING || id == arrow.BINARY || id == arrow.DECIMAL128 || isUUID(t)
	case kindByteArray:
		return fixedWidth(t) == s.goType.Len()
	}
	return false
}

func isUUID(t arrow.DataType) bool { return arrow.TypeEqual(t, uuidType) }

// fixedWidth returns the width of a fixed binary or UUID type, and 0 for others.
func fixedWidth(t arrow.DataType) int {
	if fixed, ok := t.(*arrow.FixedSizeBinaryType); ok {
		return fixed.ByteWidth
	}
	if isUUID(t) {
		return 16
	}
	return 0
}

// snakeCase turns UpdatedAt into updated_at, HTTPCode into http_code and
// UserIDs into user_ids.
func snakeCase(name string) string {
	letters := []rune(name)
	lowerAt := func(i int) bool { return i < len(letters) && unicode.IsLower(letters[i]) }
	var out strings.Builder
	for i, r := range letters {
		if i > 0 && unicode.IsUpper(r) && letters[i-1] != '_' {
			plural := lowerAt(i+1) && letters[i+1] == 's' && !lowerAt(i+2)
			if !unicode.IsUpper(letters[i-1]) || lowerAt(i+1) && !plural {
				out.WriteByte('_')
			}
		}
		out.WriteRune(unicode.ToLower(r))
	}
	return out.String()
}
