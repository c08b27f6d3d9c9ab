package iceberg

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog"

	"github.com/tarn-table/tarn/table"
)

// DefaultRetention is how long a replaced Iceberg snapshot stays readable.
const DefaultRetention = time.Hour

// Options says how a table is published. The zero value is ready to use.
type Options struct {
	// FormatVersion is 2, with position deletes, or 3, with deletion vectors. Zero
	// keeps the view's, and starts with 2. A view can go from 2 to 3 and not back.
	FormatVersion int
	// Retain chooses the Iceberg snapshots to keep: those that were current within
	// Age, and the newest Commits. Zero means an Age of DefaultRetention.
	Retain table.Retention
	// Omit names top-level columns to leave out, such as those of a type that
	// Iceberg lacks.
	Omit []string

	// Catalog, if set, holds the view under Identifier: a namespace, which is
	// created if need be, and then a name. The caller closes it.
	Catalog    catalog.Catalog
	Identifier []string

	// Location is the table's folder as engines spell it. By default it is the
	// absolute path, or the s3:// or gs:// URL. Any other store needs it.
	Location string
	// Table configures the Tarn table that the Publisher opens. It does no upkeep.
	Table table.Options
}

func (o *Options) check() error {
	switch {
	case o.FormatVersion != 0 && o.FormatVersion != 2 && o.FormatVersion != 3:
		return refuse("", "the Iceberg format version must be 2 or 3, not %d", o.FormatVersion)
	case o.Retain.Age < 0 || o.Retain.Commits < 0:
		return refuse("", "the retention cannot be negative")
	case o.Catalog == nil && len(o.Identifier) > 0:
		return refuse("", "a table identifier needs a catalog")
	case o.Catalog != nil && (len(o.Identifier) < 2 || slices.Contains(o.Identifier, "")):
		return refuse("", "a catalog needs a table identifier with a namespace and a name")
	}
	return nil
}

// folder returns where the view's files lie within the table's location. No
// view's folder, and none of Tarn's, is inside another's.
func (o *Options) folder() string {
	if o.Catalog == nil {
		return "iceberg"
	}
	parts := make([]string, len(o.Identifier))
	for i, part := range o.Identifier {
		parts[i] = plainName(part)
	}
	return "iceberg-catalog/" + strings.Join(parts, ".")
}

// root returns the table's folder as it is written in Iceberg's metadata.
func (o *Options) root(location string) (string, error) {
	if o.Location != "" {
		if strings.ContainsAny(o.Location, "?#") || !strings.Contains(o.Location, "://") && !path.IsAbs(o.Location) {
			return "", refuse("", "the location for engines must be an absolute path, or a URL with no parameters")
		}
		return strings.TrimRight(o.Location, "/"), nil
	}
	unknown := refuse("", "engines spell this store's locations in another way: give the table's folder as they know it (Options.Location, or --location)")
	if o.Table.Bucket != nil {
		return "", unknown
	}
	if strings.Contains(location, "://") {
		u, err := url.Parse(location)
		if err != nil {
			return "", errors.New("the table's location is not a valid URL") // The parser's error would quote it.
		}
		prefix := u.Query().Get("prefix")
		switch {
		case u.Scheme == "s3" || u.Scheme == "gs":
			return u.Scheme + "://" + path.Join(u.Host, prefix, u.Path), nil
		case u.Scheme != "file":
			return "", unknown
		case u.Host == ".":
			u.Path = "." + u.Path
		case filepath.VolumeName(strings.TrimPrefix(u.Path, "/")) != "":
			u.Path = u.Path[1:]
		}
		location = path.Join(u.Path, prefix)
	}
	absolute, err := filepath.Abs(location)
	return filepath.ToSlash(absolute), err
}

func refuse(column, format string, args ...any) error {
	return &table.InputError{Column: column, Reason: fmt.Sprintf(format, args...)}
}

// plainName spells a name in letters, digits and underscores, as Avro demands.
func plainName(name string) string {
	var plain strings.Builder
	for i, r := range name {
		if r == '_' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || i > 0 && r >= '0' && r <= '9' {
			plain.WriteRune(r)
		} else {
			fmt.Fprintf(&plain, "_x%X", r)
		}
	}
	return plain.String()
}
