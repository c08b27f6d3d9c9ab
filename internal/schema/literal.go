package schema

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"

	"github.com/tarn-table/tarn/internal/failure"
)

// Text is a value in writing, to be read as its column's type demands.
type Text string

// Literal is Literals for one value. Its errors name no row.
func Literal(value any, to arrow.Field) (arrow.Array, error) {
	b := newBuilder(to.Type, to.Name, 1)
	if err := b.append(value); err != nil {
		return nil, err
	}
	return array.MakeFromData(b.finish()), nil
}

// Literals makes an array of the field's type from Go values, or refuses the
// first that the type cannot hold exactly. Like Convert, it leaves the field's
// own nullability to the caller. docs/format/schema.md lists the values taken.
func Literals(values []any, to arrow.Field) (arrow.Array, error) {
	b := newBuilder(to.Type, to.Name, len(values))
	for i, value := range values {
		if err := b.append(value); err != nil {
			err.Row = int64(i) + 1
			return nil, err
		}
	}
	return array.MakeFromData(b.finish()), nil
}

// Side says where a value lies, seen from a neighbour among the values of a type.
type Side int8

const (
	// Exact is the neighbour itself.
	Exact Side = iota
	// Below is under the neighbour, and over every lower value of the type.
	Below
	// Above is over the neighbour, and under every higher value of the type.
	Above
	// Unordered is NaN, whose neighbour means nothing.
	Unordered
)

// Neighbours is Literals for comparisons, and for a type that is not nested. A
// number or time that the type cannot hold is not refused, but replaced by a
// value next to it; the sides say how the two lie.
func Neighbours(values []any, to arrow.Field) (arrow.Array, []Side, error) {
	b := newBuilder(to.Type, to.Name, len(values))
	b.sides = make([]Side, len(values))
	for _, value := range values {
		if err := b.append(value); err != nil {
			return nil, nil, err
		}
	}
	return array.MakeFromData(b.finish()), b.sides, nil
}

// builder grows the buffers of one array. After an error it is unusable.
type builder struct {
	t      arrow.DataType
	path   string
	family family
	width  int  // of a fixed-width value, in bytes
	span   span // of a type that stores ticks

	n             int
	valid, values []byte
	offsets       []int32
	nested        []*builder
	sides         []Side // nil if only exact values are taken
}

func newBuilder(t arrow.DataType, path string, capacity int) *builder {
	b := &builder{t: t, path: path}
	if t == nil {
		b.t = arrow.Null
	}
	switch b.family = familyOf(b.t); b.family {
	case unsupported, booleans, structs:
	case texts, binaries, lists, mappings:
		b.offsets = make([]int32, 1, capacity+1)
	case floats, fixedBinaries:
		b.width = byteWidth(t)
	default:
		b.width, b.span = byteWidth(t), spanOf(t)
	}
	b.values = make([]byte, 0, capacity*b.width)
	for _, f := range children(t) {
		b.nested = append(b.nested, newBuilder(f.Type, join(path, f.Name), 0))
	}
	return b
}

func (b *builder) finish() arrow.ArrayData {
	var nested []arrow.ArrayData
	for _, child := range b.nested {
		nested = append(nested, child.finish())
	}
	switch b.family {
	case texts, binaries:
		return newData(b.t, b.n, b.valid, nil, arrow.GetBytes(b.offsets), b.values)
	case mappings:
		entries := newData(b.t.(*arrow.MapType).Elem(), b.nested[0].n, nil, nested)
		return newData(b.t, b.n, b.valid, []arrow.ArrayData{entries}, arrow.GetBytes(b.offsets))
	case lists:
		return newData(b.t, b.n, b.valid, nested, arrow.GetBytes(b.offsets))
	case structs:
		return newData(b.t, b.n, b.valid, nested)
	default:
		return newData(b.t, b.n, b.valid, nil, b.values)
	}
}

// errWrongKind stands for a message that names the value's Go type.
var errWrongKind = errors.New("wrong kind of value")

func (b *builder) append(value any) *failure.Input {
	if b.n%8 == 0 {
		b.valid = append(b.valid, 0)
		if b.family == booleans {
			b.values = append(b.values, 0)
		}
	}
	if value = plain(value); b.nested != nil {
		var err error
		if value, err = expandJSON(value); err != nil {
			return b.refusal(value, err)
		}
	}
	side, err := b.store(value)
	if err == nil && side != Exact && b.sides == nil && (side != Unordered || b.family != floats) {
		if r := ratOf(value); r != nil {
			value = r.RatString()
		}
		err = fmt.Errorf("type %s cannot hold %.60s exactly", FormatType(b.t), fmt.Sprint(value))
	}
	if err != nil {
		return b.refusal(value, err)
	}
	if b.offsets != nil {
		end := len(b.values)
		if b.nested != nil {
			end = b.nested[0].n
		}
		if end > math.MaxInt32 {
			return failure.Inputf(b.path, tooLarge)
		}
		b.offsets = append(b.offsets, int32(end))
	}
	if value != nil {
		b.valid[b.n/8] |= 1 << (b.n % 8)
	}
	if b.sides != nil {
		b.sides[b.n] = side
	}
	b.n++
	return nil
}

func (b *builder) refusal(value any, err error) *failure.Input {
	if nested, ok := errors.AsType[*failure.Input](err); ok {
		return nested
	}
	if !errors.Is(err, errWrongKind) {
		return failure.Inputf(b.path, "%v", err)
	}
	kind := fmt.Sprintf("a Go %T", value)
	switch value.(type) {
	case Text:
		kind = "text"
	case json.Number:
		kind = "a number"
	case jsonObject:
		kind = "an object"
	case []any:
		kind = "a list"
	}
	return failure.Inputf(b.path, "%s does not convert to %s", kind, FormatType(b.t))
}

// plain follows pointers and interfaces. A nil one gives nil.
func plain(value any) any {
	const maxPointers = 8 // a pointer may lead back to itself
	for range maxPointers {
		v := reflect.ValueOf(value)
		if v.Kind() != reflect.Pointer {
			break
		}
		if v.IsNil() {
			return nil
		}
		value = v.Elem().Interface()
	}
	return value
}

// textOf returns a value of any string type.
func textOf(value any) (string, bool) {
	if v := reflect.ValueOf(value); v.Kind() == reflect.String {
		return v.String(), true
	}
	return "", false
}

func unreadable(text string, t arrow.DataType) error {
	return fmt.Errorf("%.60q is not a value of type %s", text, FormatType(t))
}

// store adds a value to the value buffer, or to the nested builders.
func (b *builder) store(value any) (Side, error) {
	if b.family == unsupported {
		return Exact, errWrongKind
	}
	if value == nil {
		b.values = append(b.values, make([]byte, b.width)...)
		if b.family == structs {
			return Exact, b.storeFields(nil)
		}
		return Exact, nil
	}
	switch b.family {
	case booleans:
		return Exact, b.storeBool(value)
	case texts, binaries, fixedBinaries:
		return Exact, b.storeBytes(value)
	case lists, mappings, structs:
		return Exact, b.storeNested(value)
	case floats:
		return b.storeFloat(value)
	case integers, decimals:
		return b.storeTicks(b.numberTicks(value))
	default:
		return b.storeTicks(b.timeTicks(value))
	}
}

func (b *builder) storeTicks(ticks decimal128.Num, side Side, err error) (Side, error) {
	if ticks.Less(b.span.low) {
		ticks, side = b.span.low, Below
	} else if b.span.high.Less(ticks) {
		ticks, side = b.span.high, Above
	}
	switch low := ticks.LowBits(); b.width {
	case 1:
		b.values = append(b.values, byte(low))
	case 2:
		b.values = binary.NativeEndian.AppendUint16(b.values, uint16(low))
	case 4:
		b.values = binary.NativeEndian.AppendUint32(b.values, uint32(low))
	case 8:
		b.values = binary.NativeEndian.AppendUint64(b.values, low)
	default:
		b.values = append(b.values, arrow.GetBytes([]decimal128.Num{ticks})...)
	}
	return side, err
}

func (b *builder) storeBool(value any) error {
	var truth bool
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Bool:
		truth = v.Bool()
	case v.Kind() == reflect.String && !isJSONNumber(value):
		var err error
		if truth, err = strconv.ParseBool(v.String()); err != nil {
			return unreadable(v.String(), b.t)
		}
	default:
		return errWrongKind
	}
	if truth {
		b.values[b.n/8] |= 1 << (b.n % 8)
	}
	return nil
}

func isJSONNumber(value any) bool {
	_, is := value.(json.Number)
	return is
}

func (b *builder) storeBytes(value any) error {
	start := len(b.values)
	_, isText := value.(Text)
	switch v := reflect.ValueOf(value); {
	case isJSONNumber(value):
		return errWrongKind
	case v.Kind() == reflect.String && b.t.ID() == arrow.EXTENSION:
		if b.values = append(b.values, make([]byte, b.width)...); !parseUUID(b.values[start:], bytesOf(v.String())) {
			return errors.New(notUUID)
		}
	case isText && b.family != texts:
		var err error
		if b.values, err = base64.StdEncoding.AppendDecode(b.values, bytesOf(v.String())); err != nil {
			return fmt.Errorf("%.60q is not base64", v.String())
		}
	case v.Kind() == reflect.String:
		b.values = append(b.values, v.String()...)
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		b.values = append(b.values, v.Bytes()...)
	case v.Kind() == reflect.Array && v.Type().Elem().Kind() == reflect.Uint8 && b.family != texts:
		for i := range v.Len() {
			b.values = append(b.values, byte(v.Index(i).Uint()))
		}
	default:
		return errWrongKind
	}
	switch stored := b.values[start:]; {
	case b.family == texts && !utf8.Valid(stored):
		return errors.New(notUTF8)
	case b.family == fixedBinaries && len(stored) != b.width:
		return errors.New(wrongLength(b.t))
	}
	return nil
}
