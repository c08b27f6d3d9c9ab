package mysql

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/table"
)

var typeCases = []struct {
	sql, stored string
	values      []string
}{
	{"TINYINT", "int8", []string{"-128", "127"}},
	{"TINYINT UNSIGNED", "uint8", []string{"255"}},
	{"YEAR", "int16", []string{"0", "1901", "2155"}},
	{"SMALLINT", "int16", []string{"-32768", "32767"}},
	{"SMALLINT UNSIGNED", "uint16", []string{"65535"}},
	{"MEDIUMINT", "int32", []string{"-8388608", "8388607", "-1"}},
	{"MEDIUMINT UNSIGNED", "uint32", []string{"16777215"}},
	{"INT", "int32", []string{"-2147483648"}},
	{"INT(5) UNSIGNED ZEROFILL", "uint32", []string{"4294967295", "7"}},
	{"BIGINT", "int64", []string{"-9223372036854775808"}},
	{"BIGINT UNSIGNED", "uint64", []string{"18446744073709551615"}},
	{"FLOAT", "float32", []string{"1.2345678", "-3.4e38", "16777216"}},
	{"FLOAT(7,2)", "float32", []string{"12345.67"}},
	{"DOUBLE", "float64", []string{"0.1e0 + 0.2e0", "1.7976931348623157e308", "5e-324"}},
	{"DECIMAL(10,2)", "", []string{"-12345678.90", "0", "0.01", "-0.01"}},
	{"DECIMAL(9,9)", "", []string{"0.123456789", "-0.000000001"}},
	{"DECIMAL(18,0) ZEROFILL", "", []string{"999999999999999999", "1000000000"}},
	{"DECIMAL(38,10)", "", []string{"9999999999999999999999999999.9999999999", "-9999999999999999999999999999.9999999999", "1"}},
	{"DECIMAL(65,30)", "string", []string{"-12345678901234567890123456789012345.000000000000000000000000000001", "0", "0.5"}},
	{"DECIMAL(50,0) ZEROFILL", "string", []string{"12", "0"}},
	{"BIT(1)", "uint64", []string{"1", "0"}},
	{"BIT(13)", "uint64", []string{"b'1000000000001'"}},
	{"BIT(64)", "uint64", []string{"18446744073709551615"}},
	{"DATE", "", []string{"'1000-01-01'", "'9999-12-31'", "'0000-00-00'", "'2024-02-29'", "'2023-02-29'", "'2020-00-10'", "'0001-01-01'"}},
	{"DATETIME", "", []string{"'1969-12-31 23:59:59'", "'0000-00-00 00:00:00'", "'2000-02-29'"}},
	{"DATETIME(1)", "", []string{"'2024-05-06 07:08:09.5'"}},
	{"DATETIME(3)", "", []string{"'1900-03-01 00:00:00.001'"}},
	{"DATETIME(6)", "", []string{"'9999-12-31 23:59:59.999999'", "'2021-04-31 01:00:00'"}},
	{"TIMESTAMP NULL", "", []string{"'2038-01-19 03:14:07+00:00'", "'0000-00-00 00:00:00'", "'2024-06-01 12:00:00'"}},
	{"TIMESTAMP(6) NULL", "", []string{"'1970-01-01 00:00:01.000001+00:00'", "'2024-03-10 02:30:00.25-08:00'"}},
	{"TIME", "int64", []string{"'838:59:59'", "'-838:59:59'", "'00:00:00'"}},
	{"TIME(2)", "int64", []string{"'-00:00:00.01'", "'-01:02:03.99'", "'25:00:00.5'"}},
	{"TIME(4)", "int64", []string{"'-00:00:01.0001'", "'-100:00:00'"}},
	{"TIME(6)", "int64", []string{"'-00:00:00.000001'", "'837:59:59.999999'"}},
	{"CHAR(5)", "string", []string{"'a  '", "''", "'é😀'"}},
	{"CHAR(255)", "string", []string{"REPEAT('😀', 255)"}},
	{"VARCHAR(10) CHARSET latin1", "string", []string{"'€ü '", "_latin1 x'818d8f909d'"}},
	{"GEOMETRY", "binary", []string{"ST_GeomFromText('LINESTRING(0 0, 1 1)', 4326)"}},
	{"VARCHAR(300) CHARSET utf8mb3", "string", []string{"REPEAT('語', 300)", "'a\\0b'"}},
	{"CHAR(4) CHARSET utf16", "string", []string{"'😀a '"}},
	{"VARCHAR(4) CHARSET utf16le", "string", []string{"'😀a '"}},
	{"CHAR(4) CHARSET utf32", "string", []string{"'😀a '"}},
	{"VARCHAR(4) CHARSET ucs2", "string", []string{"'жa'"}},
	{"VARCHAR(9) CHARSET cp1251", "string", []string{"'привет?'"}},
	{"VARCHAR(9) CHARSET gbk", "string", []string{"'顺丰a?速运'"}},
	{"VARCHAR(9) CHARSET gb18030", "string", []string{"'顺😀é€한a'"}},
	{"VARCHAR(9) CHARSET sjis", "string", []string{"'表ｱa'"}},
	{"VARCHAR(9) CHARSET ujis", "string", []string{"'表ｱé丂a'"}},
	{"TINYTEXT", "string", []string{"'x'"}},
	{"TEXT CHARSET latin2", "string", []string{"REPEAT('ł', 1000)"}},
	{"LONGTEXT", "string", []string{"REPEAT('ab', 70000)"}},
	{"BINARY(4)", "binary", []string{"x'01'", "x''", "x'20202020'"}},
	{"VARBINARY(300)", "binary", []string{"x'00ff00'", "x''"}},
	{"MEDIUMBLOB", "binary", []string{"x'c328'"}},
	{"ENUM('a', 'it''s', 'é,😀')", "string", []string{"'a'", "2", "3", "'none'"}},
	{"ENUM('ü', 'ß') CHARSET latin1", "string", []string{"1", "2"}},
	{"SET('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'ï')", "string", []string{"''", "'ï,a'", "511"}},
	{"JSON", "string", []string{
		`'{"b": [1, -40000, 4294967296, 18446744073709551615, true, null, {}], "aa": "x\\n\\u0001\\"é\\\\/\\u007f"}'`, "'null'", `'""'`,
		`JSON_ARRAY(1.50, -0.001, DATE '2020-01-02', TIME '-25:00:01.5', TIMESTAMP '2020-01-02 03:04:05.678', x'00ff', CAST(65535 AS UNSIGNED))`,
		`JSON_OBJECT('the large one', REPEAT('x', 70000), 'n', 100000, 'list', JSON_ARRAY(-100000), 'blob', CAST(REPEAT('y', 114) AS BINARY))`,
		`'[1e15, 1e14, 123456789012345.6, 1234567890123456.5, 1e-15, 1e-16, 1.5e300, -0.0, 3.0, 12345678901234567e1]'`,
		randomDoubles(),
	}},
}

func randomDoubles() string {
	random, numbers := rand.New(rand.NewPCG(1, 2)), make([]string, 400)
	for i := range numbers {
		numbers[i] = fmt.Sprintf("%.*e", random.IntN(18), random.NormFloat64()*math.Pow10(random.IntN(44)-22))
	}
	return "'[" + strings.Join(numbers, ",") + "]'"
}

func TestTypesArriveExactlyByBothPaths(t *testing.T) {
	var columns []string
	for i, c := range typeCases {
		columns = append(columns, fmt.Sprintf("c%d %s", i, c.sql))
	}
	w := newWorld(t, "CREATE TABLE t (id INT PRIMARY KEY, "+strings.Join(columns, ", ")+
		", twice INT AS (id * 2) VIRTUAL, hidden INT INVISIBLE DEFAULT 4, `dotted.name` INT DEFAULT 5, KEY ((id + 1)))")
	insert := func(first int) {
		for n := range 8 {
			names, values := []string{"id"}, []string{fmt.Sprint(first + n)}
			for i, c := range typeCases {
				if n < len(c.values) {
					names, values = append(names, fmt.Sprint("c", i)), append(values, c.values[n])
				}
			}
			w.exec("SET time_zone = '-03:00'", fmt.Sprintf("INSERT INTO t (%s) VALUES (%s)", strings.Join(names, ", "), strings.Join(values, ", ")))
		}
	}
	insert(0)
	w.sync("t")
	insert(100)
	w.exec("UPDATE t SET id = id + 10 WHERE id < 3", "DELETE FROM t WHERE id = 4",
		"SET binlog_transaction_compression = ON", "UPDATE t SET hidden = 9 WHERE id BETWEEN 5 AND 101")
	w.sync("t")

	snapshot := w.snapshot(w.db + ".t")
	for i, c := range typeCases {
		if got := table.FormatType(snapshot.Schema().Field(i + 1).Type); c.stored != "" && got != c.stored {
			t.Errorf("%s is stored as %s, want %s", c.sql, got, c.stored)
		}
	}
	// Both paths must give the same text, where the comparison would pass over padding with zeros.
	byID := map[string]row{}
	for _, r := range w.rows(snapshot) {
		byID[r["id"]] = r
	}
	for name, want := range byID["3"] {
		if got := byID["103"][name]; strings.HasPrefix(name, "c") && got != want {
			t.Errorf("%s is %.80q from the binlog and %.80q from the snapshot", name, got, want)
		}
	}
	// The catalog and the binlog must describe a type alike, or any MODIFY would read the column again.
	before := strings.Count(w.log.String(), "read to the end")
	var same []string
	for i, c := range typeCases {
		if !strings.Contains(c.sql, "FLOAT") && c.sql != "DOUBLE" && !strings.HasPrefix(c.sql, "ENUM('a'") {
			same = append(same, "MODIFY "+columns[i])
		}
	}
	w.stop()
	w.exec("ALTER TABLE t "+strings.Join(same, ", "), "UPDATE t SET hidden = 1 WHERE id = 103")
	w.sync("t")
	if after := strings.Count(w.log.String(), "read to the end"); after != before {
		t.Error("columns were read again though their types are unchanged")
	}
}

func TestValuesLargerThanAPacket(t *testing.T) {
	w := newWorld(t, "CREATE TABLE t (id INT PRIMARY KEY, b LONGBLOB)", "INSERT INTO t VALUES (1, REPEAT('ab', 8500000))")
	w.sync()
	w.exec("INSERT INTO t VALUES (2, REPEAT('cd', 8500000))")
	w.sync()
	rows := w.rows(w.snapshot(w.db + ".t"))
	for _, r := range rows {
		if len(rows) != 2 || r["b"] != strings.Repeat(map[string]string{"1": "ab", "2": "cd"}[r["id"]], 8500000) {
			t.Fatalf("row %s of %d has %d bytes, and not the right ones", r["id"], len(rows), len(r["b"]))
		}
	}
}
