package filter

import (
	"cmp"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarn-table/tarn/internal/schema"
)

// The model holds a value as nil, a string of bytes, a float64 that is not
// finite, or a *big.Rat. Times are in nanoseconds.

// truth is ordered so that "and" is the minimum and "or" the maximum.
type truth int

const (
	no truth = iota - 1
	unknown
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func modelFloat(f float64) any {
	if r := new(big.Rat).SetFloat64(f); r != nil {
		return r
	}
	return f
}

func nanos(ticks int64, tick time.Duration) *big.Rat {
	return new(big.Rat).Mul(big.NewRat(ticks, 1), big.NewRat(int64(tick), 1))
}

func modelCell(column arrow.Array, row int) any {
	if column.IsNull(row) {
		return nil
	}
	var tick time.Duration
	if timed, ok := column.DataType().(arrow.TemporalWithUnit); ok {
		tick = timed.TimeUnit().Multiplier()
	}
	switch a := column.(type) {
	case *array.Boolean:
		return big.NewRat(int64(bit(a.Value(row))), 1)
	case *array.Float32:
		return modelFloat(float64(a.Value(row)))
	case *array.Float64:
		return modelFloat(a.Value(row))
	case *array.String:
		return a.Value(row)
	case interface{ Value(int) []byte }:
		return string(a.Value(row))
	case array.ExtensionArray:
		return modelCell(a.Storage(), row)
	case *array.Date32:
		return nanos(int64(a.Value(row)), 24*time.Hour)
	case *array.Time32:
		return nanos(int64(a.Value(row)), tick)
	case *array.Time64:
		return nanos(int64(a.Value(row)), tick)
	case *array.Timestamp:
		return nanos(int64(a.Value(row)), tick)
	}
	r, _ := new(big.Rat).SetString(schema.FormatValue(column, row))
	return r
}

func modelLiteral(value any) any {
	switch v := value.(type) {
	case bool:
		return big.NewRat(int64(bit(v)), 1)
	case []byte:
		return string(v)
	case time.Duration:
		return big.NewRat(int64(v), 1)
	case time.Time:
		return new(big.Rat).Add(nanos(v.Unix(), time.Second), big.NewRat(int64(v.Nanosecond()), 1))
	}
	return value
}

func compareModels(op operator, cell, value any) truth {
	if cell == nil || value == nil {
		return unknown
	}
	var order int
	x, cellIsFloat := cell.(float64)
	y, valueIsFloat := value.(float64)
	switch text, isText := cell.(string); {
	case op == opPrefix:
		return truthOf(strings.HasPrefix(text, value.(string)))
	case isText:
		order = strings.Compare(text, value.(string))
	case math.IsNaN(x) || math.IsNaN(y):
		return truthOf(op == opNe)
	case cellIsFloat || valueIsFloat:
		order = cmp.Compare(x, y) // a finite one counts as 0
	default:
		order = cell.(*big.Rat).Cmp(value.(*big.Rat))
	}
	return truthOf(op == opEq && order == 0 || op == opNe && order != 0 || op == opLt && order < 0 ||
		op == opLe && order <= 0 || op == opGt && order > 0 || op == opGe && order >= 0)
}

// modelRows holds the cells of each dotted name.
type modelRows map[string][]any

func (m modelRows) evaluate(e Expr, row int) truth {
	result := no
	switch e.op {
	case "":
		return yes
	case opNot:
		return -m.evaluate(e.operands[0], row)
	case opNull:
		return truthOf(m[e.column][row] == nil)
	case opAnd:
		result = yes
		for _, operand := range e.operands {
			result = min(result, m.evaluate(operand, row))
		}
	case opOr:
		for _, operand := range e.operands {
			result = max(result, m.evaluate(operand, row))
		}
	case opIn:
		for _, value := range e.values {
			result = max(result, compareModels(opEq, m[e.column][row], modelLiteral(value)))
		}
	default:
		return compareModels(e.op, m[e.column][row], modelLiteral(e.values[0]))
	}
	return result
}

// literalNear returns a Go value at, next to or far from a cell of type t.
func literalNear(r *rand.Rand, t arrow.DataType, cell any) any {
	text, isText := cell.(string)
	number, isNumber := cell.(*big.Rat)
	_, timed := t.(arrow.TemporalWithUnit)
	switch id := t.ID(); {
	case isText && id == arrow.BINARY && r.IntN(3) == 0:
		return []byte(text[:r.IntN(len(text)+1)])
	case isText:
		return []byte(text)
	case !isNumber:
		return cell
	case id == arrow.BOOL:
		return r.IntN(2) == 0
	case timed || id == arrow.DATE32:
		seconds, rest := new(big.Int).DivMod(number.Num(), big.NewInt(1e9), new(big.Int))
		shift := []time.Duration{0, 0, 0, 1, -1, time.Millisecond, 25 * time.Hour, -25 * time.Hour, math.MaxInt64 / 2}[r.IntN(9)]
		at := time.Unix(seconds.Int64(), rest.Int64()).Add(shift).UTC()
		if id == arrow.TIME32 || id == arrow.TIME64 {
			return at.Sub(time.Unix(0, 0))
		}
		return at
	case r.IntN(10) == 0:
		return []float64{math.NaN(), math.Inf(1), math.Inf(-1)}[r.IntN(3)]
	}
	shift, _ := new(big.Rat).SetString([]string{"0", "0", "0", "0", "1", "-1", "1/3", "-1e-50", "1e-50", "1e39", "-1e400"}[r.IntN(11)])
	return shift.Add(shift, number)
}
