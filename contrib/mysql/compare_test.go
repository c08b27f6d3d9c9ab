package mysql

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/contrib/mysql/internal/mysqltest"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
	"github.com/tarn-table/tarn/table"
)

// The comparison has the server render each value, so it shares no decoder with the mirror.

type shardOf struct {
	server           *mysqltest.Server
	source, db, name string // source is "" unless the table is merged
}

// row holds the values that are not null.
type row map[string]string

func rendering(name, dataType string) string {
	name = source.QuoteName(name)
	switch {
	case strings.HasSuffix(dataType, "int") && !strings.HasSuffix(dataType, "point") || dataType == "year" || dataType == "bit":
		return "CAST(" + name + " + 0 AS DECIMAL(20))"
	case dataType == "decimal":
		return name + " + 0"
	case dataType == "float" || dataType == "double":
		return name + " + 0e0"
	case strings.Contains(dataType, "char") || strings.HasSuffix(dataType, "text") || dataType == "enum" || dataType == "set" || dataType == "json":
		return "CONVERT(" + name + " USING utf8mb4)"
	}
	return name
}

const timeLayout = "2006-01-02 15:04:05.999999"

// normal rewrites the server's text as valueText would, or fails if the value is to be null.
func normal(text, dataType string) (string, bool) {
	switch dataType {
	case "float", "double":
		f, _ := strconv.ParseFloat(text, 64)
		return fmt.Sprint(f), true
	case "decimal":
		return trimDecimal(text), true
	case "date":
		_, err := time.Parse(time.DateOnly, text)
		return text, err == nil
	case "datetime", "timestamp":
		t, err := time.Parse(timeLayout, text)
		return t.Format(timeLayout), err == nil
	case "time":
		d, _ := time.ParseDuration(strings.Replace(strings.Replace(text, ":", "h", 1), ":", "m", 1) + "s")
		return fmt.Sprint(d.Microseconds()), true
	}
	return text, true
}

func trimDecimal(text string) string {
	if strings.Contains(text, ".") {
		return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

func valueText(values arrow.Array, i int) string {
	switch a := values.(type) {
	case *array.Binary:
		return string(a.Value(i))
	case *array.Float32:
		return fmt.Sprint(float64(a.Value(i)))
	case *array.Float64:
		return fmt.Sprint(a.Value(i))
	case *array.Timestamp:
		return time.UnixMicro(int64(a.Value(i))).UTC().Format(timeLayout)
	case *array.Date32:
		return time.Unix(int64(a.Value(i))*86400, 0).UTC().Format(time.DateOnly)
	case *array.Decimal128:
		n, _ := new(big.Rat).SetString(fmt.Sprintf("%se-%d", a.Value(i).BigInt(), a.DataType().(*arrow.Decimal128Type).Scale))
		return trimDecimal(n.FloatString(38))
	}
	return values.ValueStr(i)
}

func (w *world) sourceRows(s shardOf) (rows []row, names []string, types map[string]string) {
	c := must(s.server.Connect())(w)
	defer c.Close()
	columns := must(c.Query(fmt.Sprintf(`SELECT COLUMN_NAME, DATA_TYPE FROM information_schema.COLUMNS
		WHERE TABLE_SCHEMA = '%s' AND TABLE_NAME = '%s' ORDER BY ORDINAL_POSITION`, s.db, s.name)))(w)
	var selections []string
	types = map[string]string{}
	for _, column := range columns {
		selections = append(selections, source.QuoteName(column[0])+" IS NULL", rendering(column[0], column[1]))
		names, types[column[0]] = append(names, column[0]), column[1]
	}
	for _, values := range must(c.Query(fmt.Sprintf("SELECT %s FROM `%s`.`%s`", strings.Join(selections, ", "), s.db, s.name)))(w) {
		r := row{}
		for i, column := range columns {
			// For the zero date, IS NULL may hold too.
			if text, ok := normal(values[2*i+1], column[1]); ok && values[2*i] == "0" {
				r[names[i]] = text
			}
		}
		if s.source != "" {
			r[ShardColumn] = s.source + "/" + s.db + "." + s.name
		}
		rows = append(rows, r)
	}
	return rows, names, types
}

func (w *world) rows(snapshot *table.Snapshot) (rows []row) {
	for batch, err := range must(snapshot.Scan(w.ctx, nil))(w).All() {
		check(w, err)
		for i := range int(batch.NumRows()) {
			r := row{}
			for j, values := range batch.Columns() {
				if values.IsValid(i) {
					r[batch.ColumnName(j)] = valueText(values, i)
				}
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func (w *world) compare(name string, shards ...shardOf) {
	w.Helper()
	snapshot := w.snapshot(name)
	var wantNames, gotNames []string
	types, balance := map[string]string{}, map[string]int{}
	for _, s := range shards {
		rows, names, shardTypes := w.sourceRows(s)
		wantNames = append(wantNames, names...)
		maps.Copy(types, shardTypes)
		for _, r := range rows {
			balance[fmt.Sprintf("%q", r)]++
		}
	}
	for _, f := range snapshot.Schema().Fields() {
		gotNames = append(gotNames, f.Name)
	}
	if shards[0].source != "" {
		wantNames = slices.Compact(slices.Sorted(slices.Values(append(wantNames, ShardColumn))))
		slices.Sort(gotNames)
	}
	if !slices.Equal(gotNames, wantNames) {
		w.Fatalf("%s has the columns %q, want %q", name, gotNames, wantNames)
	}
	for _, r := range w.rows(snapshot) {
		for column, text := range r {
			if w.options.Keys != nil {
				if clear, err := w.options.Keys.Decrypt([]byte(text)); err == nil {
					text = string(clear)
				}
			}
			if r[column] = text; types[column] == "decimal" {
				r[column] = trimDecimal(text)
			}
		}
		balance[fmt.Sprintf("%q", r)]--
	}
	maps.DeleteFunc(balance, func(_ string, n int) bool { return n == 0 })
	for _, r := range slices.Sorted(maps.Keys(balance))[:min(len(balance), 6)] {
		w.Errorf("%s: only in the %s: %.3000s", name, map[bool]string{true: "source", false: "mirror"}[balance[r] > 0], r)
	}
	if len(balance) > 0 {
		w.Fatalf("%s differs from its source in %d rows", name, len(balance))
	}
}
