package column

import (
	"math/big"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// AppendText appends value i of a column that a Builder made. The text does not
// depend on a column's width, so equal values of two columns give equal text.
func AppendText(dst []byte, values arrow.Array, i int) []byte {
	switch a := values.(type) {
	case *array.String:
		return append(dst, a.Value(i)...)
	case *array.Binary:
		return append(dst, a.Value(i)...)
	case *array.Float32:
		return strconv.AppendFloat(dst, float64(a.Value(i)), 'g', -1, 32)
	case *array.Float64:
		return strconv.AppendFloat(dst, a.Value(i), 'g', -1, 64)
	case *array.Decimal128:
		scale := a.DataType().(*arrow.Decimal128Type).Scale
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
		return append(dst, new(big.Rat).SetFrac(a.Value(i).BigInt(), unit).FloatString(int(scale))...)
	case *array.Date32:
		return a.Value(i).ToTime().AppendFormat(dst, "2006-01-02")
	case *array.Timestamp:
		return a.Value(i).ToTime(arrow.Microsecond).AppendFormat(dst, "2006-01-02 15:04:05.999999")
	}
	return append(dst, values.ValueStr(i)...)
}
