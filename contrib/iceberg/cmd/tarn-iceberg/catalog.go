package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	_ "github.com/apache/iceberg-go/catalog/rest"
	_ "github.com/apache/iceberg-go/catalog/sql" // Brings the MySQL driver.
	iceio "github.com/apache/iceberg-go/io"
	_ "github.com/apache/iceberg-go/io/gocloud"
	_ "github.com/lib/pq"
	_ "modernc.org/sqlite"

	"github.com/tarn-table/tarn/contrib/iceberg"
)

type catalogChoice struct {
	kind, name, identifier string
	properties             []string
}

// open puts the chosen catalog, if any, in opts.
func (c catalogChoice) open(ctx context.Context, location string, opts *iceberg.Options) (err error) {
	known := slices.Contains(catalog.GetRegisteredCatalogs(), c.kind)
	opts.Identifier = strings.Split(c.identifier, ".")
	switch {
	case c.kind == "" && c.identifier == "" && len(c.properties) == 0:
		opts.Identifier = nil
		return nil
	case c.kind == "":
		return errors.New("--name and --property need --catalog")
	case !known && (c.kind == "glue" || c.kind == "hive"):
		return fmt.Errorf("this build has no %s catalog: build it with -tags %[1]s", c.kind)
	case !known:
		return fmt.Errorf("unknown catalog %q: use rest, sql, glue or hive", c.kind)
	case len(opts.Identifier) < 2:
		return errors.New("--catalog needs --name NAMESPACE.NAME")
	}
	properties := storeProperties(location)
	for _, property := range c.properties {
		key, value, ok := strings.Cut(property, "=")
		if !ok {
			return errors.New("a --property is KEY=VALUE")
		}
		if variable, indirect := strings.CutPrefix(value, "env:"); indirect {
			if value, ok = os.LookupEnv(variable); !ok {
				return fmt.Errorf("property %s: the variable %s is not set", key, variable)
			}
		}
		properties[key] = value
	}
	properties["type"] = c.kind
	if _, ok := properties["sql.driver"]; !ok && c.kind == "sql" {
		properties["sql.driver"] = properties["sql.dialect"]
	}
	if opts.Catalog, err = catalog.Load(ctx, c.name, properties); err != nil {
		message := err.Error()
		if uri := properties["uri"]; strings.ContainsAny(uri, "@=") { // Parsers quote it, password and all.
			message = strings.ReplaceAll(message, uri, "(its uri)")
		}
		return fmt.Errorf("open the %s catalog: %s", c.kind, message)
	}
	return nil
}

// storeProperties points the catalog's own reads and writes at the table's S3 server.
func storeProperties(location string) ice.Properties {
	properties := ice.Properties{}
	if u, err := url.Parse(location); err == nil && u.Scheme == "s3" {
		for parameter, key := range map[string]string{"endpoint": iceio.S3EndpointURL, "region": iceio.S3Region} {
			if value := u.Query().Get(parameter); value != "" {
				properties[key] = value
			}
		}
	}
	return properties
}
