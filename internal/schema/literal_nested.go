package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/tarn-table/tarn/internal/failure"
)

// member is one entry of a map, or one field of a struct.
type member struct{ key, value any }

// jsonObject keeps its members in the order written, as a map column does.
type jsonObject []member

// goName is the name of a Go struct's field, which matches whatever its case and underscores.
type goName string

func (b *builder) storeNested(value any) error {
	if b.family == lists {
		v := reflect.ValueOf(value)
		if _, isObject := value.(jsonObject); isObject || v.Kind() != reflect.Slice && v.Kind() != reflect.Array {
			return errWrongKind
		}
		for i := range v.Len() {
			if err := b.nested[0].append(v.Index(i).Interface()); err != nil {
				return err
			}
		}
		return nil
	}
	members, ok := b.membersOf(value)
	if !ok {
		return errWrongKind
	}
	if b.family == structs {
		return b.storeFields(members)
	}
	for _, m := range members {
		keys := b.nested[0]
		if err := keys.append(m.key); err != nil {
			return err
		}
		if bitutil.BitIsNotSet(keys.valid, keys.n-1) {
			return failure.Inputf(keys.path, nullKey)
		}
		if err := b.nested[1].append(m.value); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) membersOf(value any) (members []member, ok bool) {
	if object, ok := value.(jsonObject); ok {
		return object, true
	}
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.Map:
		for key, value := range v.Seq2() {
			members = append(members, member{key.Interface(), value.Interface()})
		}
		// The same map must give the same array every time.
		slices.SortFunc(members, func(x, y member) int { return compareKeys(x.key, y.key) })
		return members, true
	case v.Kind() == reflect.Struct && b.family == structs:
		members = fieldsOf(v)
		// A time.Time, say, is not a struct of nulls.
		return members, len(members) > 0 || v.NumField() == 0
	}
	return nil, false
}

// fieldsOf lists the fields of a Go struct and of those that it embeds by value.
func fieldsOf(v reflect.Value) (members []member) {
	for f, value := range v.Fields() {
		switch tag, _, _ := strings.Cut(f.Tag.Get("tarn"), ","); {
		case tag == "" && f.Anonymous && value.Kind() == reflect.Struct && f.Type != reflect.TypeFor[time.Time]():
			members = append(members, fieldsOf(value)...)
		case !f.IsExported() || tag == "-":
		case tag != "":
			members = append(members, member{tag, value.Interface()})
		default:
			members = append(members, member{goName(f.Name), value.Interface()})
		}
	}
	return members
}

func compareKeys(a, b any) int {
	switch x, y := reflect.ValueOf(a), reflect.ValueOf(b); {
	case x.Kind() != y.Kind():
		return cmp.Compare(x.Kind(), y.Kind())
	case x.CanInt():
		return cmp.Compare(x.Int(), y.Int())
	case x.CanUint():
		return cmp.Compare(x.Uint(), y.Uint())
	case x.Kind() == reflect.String:
		return cmp.Compare(x.String(), y.String())
	}
	return cmp.Compare(fmt.Sprint(plain(a)), fmt.Sprint(plain(b)))
}

// storeFields gives each field of a struct its member's value, or null.
func (b *builder) storeFields(members []member) error {
	for _, m := range members {
		name, ok := textOf(m.key)
		if !ok {
			return errWrongKind
		}
		_, loosely := m.key.(goName)
		at := fieldNamed(b.t.(*arrow.StructType), name, loosely)
		if at < 0 {
			return failure.Inputf(join(b.path, name), noSuchField)
		}
		if b.nested[at].n > b.n {
			return failure.Inputf(b.nested[at].path, repeatedField)
		}
		if err := b.nested[at].append(m.value); err != nil {
			return err
		}
	}
	for _, field := range b.nested {
		if field.n > b.n {
			continue
		}
		if err := field.append(nil); err != nil {
			return err
		}
	}
	return nil
}

func fieldNamed(t *arrow.StructType, name string, loosely bool) int {
	if at, ok := t.FieldIdx(name); ok {
		return at
	}
	for at := 0; loosely && at < t.NumFields(); at++ {
		if strings.EqualFold(strings.ReplaceAll(t.Field(at).Name, "_", ""), strings.ReplaceAll(name, "_", "")) {
			return at
		}
	}
	return -1
}

// expandJSON replaces JSON text by the value in it, and leaves other values be.
func expandJSON(value any) (any, error) {
	text, ok := textOf(value)
	if raw, isRaw := value.(json.RawMessage); isRaw {
		text, ok = string(raw), true
	}
	if !ok {
		return value, nil
	}
	if !utf8.ValidString(text) {
		return nil, errors.New(notUTF8)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	value, err := readJSON(decoder, 0)
	if err == nil {
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return value, nil
		}
		err = errors.New("text follows the value")
	}
	return nil, fmt.Errorf("%.60q is not JSON: %w", text, err)
}

// readJSON gives strings as Text, so that each is read as its field's type demands.
func readJSON(decoder *json.Decoder, depth int) (any, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("values nest at most %d deep", maxDepth)
	}
	token, err := decoder.Token()
	if text, ok := token.(string); ok {
		return Text(text), nil
	}
	if _, opens := token.(json.Delim); !opens {
		return token, err
	}
	items := []any{}
	for decoder.More() {
		item, err := readJSON(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	if _, err := decoder.Token(); err != nil || token == json.Delim('[') {
		return items, err
	}
	object := make(jsonObject, len(items)/2)
	for i := range object {
		object[i] = member{items[2*i], items[2*i+1]}
	}
	return object, nil
}
