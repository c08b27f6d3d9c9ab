package columns

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

var errTooLarge = errors.New("a column of one batch would be larger than 2 GiB")

func errUnsupported(t arrow.DataType) error {
	return fmt.Errorf("columns: type %s is not supported", t)
}

func mapSlots[T any](slots []view, f func(view) T) []T {
	out := make([]T, len(slots))
	for i, v := range slots {
		out[i] = f(v)
	}
	return out
}

func (p *Plan) gather(t arrow.DataType, slots []view) (arrow.ArrayData, error) {
	kind, width := layoutOf(t)
	for _, v := range slots {
		if v.data == nil || v.data.DataType() == t {
			continue
		}
		if k, w := layoutOf(v.data.DataType()); k != kind || w != width ||
			kind == structLayout && len(v.data.Children()) != t.(*arrow.StructType).NumFields() {
			return nil, fmt.Errorf("columns: source of type %s where %s is wanted", v.data.DataType(), t)
		}
	}
	valid, nulls := p.gatherValidity(slots)
	switch kind {
	case bitLayout:
		values := p.gatherBits(mapSlots(slots, func(v view) bitSource { return bitSource{bits: v.buffer(1), offset: v.offset} }))
		return newData(t, p.length, nulls, nil, valid, values), nil
	case fixedLayout:
		if int64(p.length)*int64(width) > maxSize {
			return nil, errTooLarge
		}
		return newData(t, p.length, nulls, nil, valid, p.gatherFixed(slots, width)), nil
	case bytesLayout:
		offsets, values, err := p.gatherBytes(slots)
		if err != nil {
			return nil, err
		}
		return newData(t, p.length, nulls, nil, valid, arrow.GetBytes(offsets), values), nil
	case listLayout:
		offsets, elements, err := p.gatherLists(t, slots)
		if err != nil {
			return nil, err
		}
		return newData(t, p.length, nulls, []arrow.ArrayData{elements}, valid, arrow.GetBytes(offsets)), nil
	case structLayout:
		fields := t.(*arrow.StructType)
		children := make([]arrow.ArrayData, fields.NumFields())
		for i := range children {
			var err error
			children[i], err = p.gather(fields.Field(i).Type, mapSlots(slots, func(v view) view { return v.field(i) }))
			if err != nil {
				return nil, err
			}
		}
		return newData(t, p.length, nulls, children, valid), nil
	default:
		return nil, errUnsupported(t)
	}
}

func (p *Plan) gatherValidity(slots []view) (bits []byte, nulls int) {
	needed := false
	for i, v := range slots {
		needed = needed || p.reach[i] > 0 && (v.data == nil || len(v.validity()) > 0)
	}
	if !needed {
		return nil, 0
	}
	bits = p.gatherBits(mapSlots(slots, func(v view) bitSource {
		return bitSource{bits: v.validity(), offset: v.offset, constant: v.data != nil}
	}))
	return bits, p.length - bitutil.CountSetBits(bits, 0, p.length)
}

func (p *Plan) gatherFixed(slots []view, width int) []byte {
	sources := mapSlots(slots, func(v view) []byte { return v.fixed(width) })
	out := Make[byte](p.scratch, p.length*width)
	for i, source := range sources {
		if source == nil && p.reach[i] > 0 {
			clear(out) // what is under a null is not written below
			break
		}
	}
	p.warm(sources, len(out))
	switch {
	case p.picks == nil:
		at := 0
		for _, r := range p.runs {
			size := int(r.length) * width
			if source := sources[r.slot]; source != nil {
				copy(out[at:at+size], source[int(r.row)*width:])
			}
			at += size
		}
	case width == 1:
		pickValues[[1]byte](out, sources, p.picks)
	case width == 2:
		pickValues[[2]byte](out, sources, p.picks)
	case width == 4:
		pickValues[[4]byte](out, sources, p.picks)
	case width == 8:
		pickValues[[8]byte](out, sources, p.picks)
	case width == 16:
		pickValues[[16]byte](out, sources, p.picks)
	default:
		for i, pick := range p.picks {
			if source := sources[pick.Source+1]; source != nil {
				copy(out[i*width:(i+1)*width], source[int(pick.Row)*width:])
			}
		}
	}
	return out
}

// warm reads sources from end to end if picks are about to read most of them at
// random. Memory streams into the cache several times faster than it is picked.
func (p *Plan) warm(sources [][]byte, picked int) {
	const cacheLine, least, most = 64, 64 << 10, 24 << 20
	total := 0
	for _, source := range sources {
		total += len(source)
	}
	if !p.scattered || total < least || total > most || total > 4*picked {
		return
	}
	var sum byte
	for _, source := range sources {
		for i := 0; i < len(source); i += cacheLine {
			sum += source[i]
		}
	}
	runtime.KeepAlive(sum)
}

// pickValues moves byte arrays, not integers, so that no source need be aligned.
func pickValues[T any](dst []byte, raw [][]byte, picks []Pick) {
	sources := make([][]T, len(raw))
	for i, b := range raw {
		sources[i] = valuesOf[T](b)
	}
	out := valuesOf[T](dst)[:len(picks)]
	for i, pick := range picks {
		// Only an empty source, which stands for nulls, fails this test.
		if source := sources[pick.Source+1]; uint(pick.Row) < uint(len(source)) {
			out[i] = source[pick.Row]
		}
	}
}

func valuesOf[T any](b []byte) []T {
	var value T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(value)))
}
