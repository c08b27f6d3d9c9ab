package parquetio

import (
	"bytes"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/parquet-go/parquet-go/format"
)

// A shredder turns one page of rows at a time into a leaf's levels and values.
// A page is small enough to stay in the processor's cache while it is encoded,
// and the values of a flat piece without nulls are not even copied.
type shredder struct {
	leaf     *leaf
	pieces   []arrow.ArrayData // none is empty
	starts   []int             // the first row of each piece, then the total
	firstRow int64             // of the row group in the file

	// The page that is loaded.
	page    int
	entries int
	values  values
	present []byte  // flat leaves: a flag for each row
	reps    []int32 // nested leaves
	defs    []int32

	data, picked []byte
	offsets      []int32
	picks        []int32
	trail, next  []entry
}

// An entry is on its way down a leaf's path. It is at a position in the buffers
// of the current array, or at -1 once a null or an empty list has ended it.
type entry struct{ at, rep, def int32 }

func (s *shredder) rows() int  { return s.starts[len(s.starts)-1] }
func (s *shredder) pages() int { return pagesIn(int64(s.rows())) }

func pagesIn(rows int64) int { return int((rows + PageRows - 1) / PageRows) }

func (s *shredder) load(page int) error {
	if page == s.page {
		return nil
	}
	from, to := page*PageRows, min((page+1)*PageRows, s.rows())
	s.page, s.entries, s.values = page, to-from, values{}
	s.data, s.offsets = s.data[:0], append(s.offsets[:0], 0)
	s.present, s.reps, s.defs = s.present[:0], s.reps[:0], s.defs[:0]
	i, exact := slices.BinarySearch(s.starts, from)
	if !exact {
		i--
	}
	whole := to <= s.starts[i+1]
	for ; from < to; i++ {
		piece, n := s.pieces[i], min(to, s.starts[i+1])-from
		at := piece.Offset() + from - s.starts[i]
		var err error
		if s.leaf.nested() {
			err = s.addNested(piece, at, n, from)
			s.entries = len(s.defs)
		} else if whole && !s.leaf.converted && !hasNulls(piece, at, n) {
			s.values = s.leaf.view(piece, at, n)
			break
		} else {
			err = s.addFlat(piece, at, n, from)
		}
		if err != nil {
			return err
		}
		s.values.data, s.values.offsets = s.data, s.offsets
		from += n
	}
	if s.leaf.kind == format.FixedLenByteArray {
		if len(s.values.data) > maxPageSize {
			return s.leaf.inputError(pageTooLarge)
		}
		s.values.offsets = resize(&s.offsets, s.values.n+1)
		for i := range s.offsets {
			s.offsets[i] = int32(i * s.leaf.width)
		}
	}
	return nil
}

const pageTooLarge = "the values of 4,096 rows take more than 2 GiB"

func buffer(data arrow.ArrayData, i int) []byte {
	if b := data.Buffers()[i]; b != nil {
		return b.Bytes()
	}
	return nil
}

// validity is empty if the array has no null.
func validity(data arrow.ArrayData) []byte {
	if data.NullN() == 0 {
		return nil
	}
	return buffer(data, 0)
}

func hasNulls(data arrow.ArrayData, at, n int) bool {
	bits := validity(data)
	return len(bits) > 0 && bitutil.CountSetBits(bits, at, n) < n
}

// view shares the memory of an array that is laid out as the leaf is.
func (l *leaf) view(data arrow.ArrayData, at, n int) values {
	if l.kind == format.ByteArray {
		return values{n, buffer(data, 2), as[int32](buffer(data, 1))[at : at+n+1]}
	}
	return values{n: n, data: buffer(data, 1)[at*l.width : (at+n)*l.width]}
}

func (s *shredder) nullError(row int) error {
	err := s.leaf.inputError("a null where the schema allows none")
	err.Row = s.firstRow + int64(row) + 1
	return err
}

func (s *shredder) addFlat(data arrow.ArrayData, at, n, row int) error {
	present := extend(&s.present, n)
	if !hasNulls(data, at, n) {
		fill(present, 1)
		return s.addValues(data, selection{from: at, to: at + n})
	}
	unpackBits(present, validity(data), at)
	if !s.leaf.field.Nullable {
		return s.nullError(row + bytes.IndexByte(present, 0))
	}
	picks, count := resize(&s.picks, n), 0
	for i, p := range present {
		picks[count] = int32(at + i)
		count += int(p)
	}
	return s.addValues(data, selectPicks(picks[:count]))
}

// addNested takes all entries down the leaf's path together, an array at a time.
func (s *shredder) addNested(data arrow.ArrayData, at, n, row int) error {
	for i := range resize(&s.trail, n) {
		s.trail[i] = entry{at: int32(at + i)}
	}
	for depth, step := range s.leaf.path {
		if bad := s.passNulls(step, validity(data)); bad >= 0 {
			for _, e := range s.trail[1 : bad+1] {
				row += int(flag(e.rep == 0))
			}
			return s.nullError(row)
		}
		if step == s.leaf.node {
			break
		}
		child := data.Children()[slices.Index(step.children, s.leaf.path[depth+1])]
		if step.isList() {
			s.enterLists(step, as[int32](buffer(data, 1)), int32(child.Offset()))
		} else if shift := int32(child.Offset()); shift != 0 {
			for i := range s.trail {
				if s.trail[i].at >= 0 {
					s.trail[i].at += shift
				}
			}
		}
		data = child
	}
	reps, defs := extend(&s.reps, len(s.trail)), extend(&s.defs, len(s.trail))
	picks, count := resize(&s.picks, len(s.trail)), 0
	for i, e := range s.trail {
		reps[i], defs[i], picks[count] = e.rep, e.def, e.at
		count += int(flag(e.at >= 0))
	}
	return s.addValues(data, selectPicks(picks[:count]))
}

// passNulls ends the entries that are null in an array. It returns the first
// that must not be, or -1.
func (s *shredder) passNulls(n *node, bits []byte) int {
	for i := range s.trail {
		switch e := &s.trail[i]; {
		case e.at < 0:
		case len(bits) == 0 || bitutil.BitIsSet(bits, int(e.at)):
			e.def = n.def
		case n.field.Nullable:
			e.at = -1
		default:
			return i
		}
	}
	return -1
}

func (s *shredder) enterLists(list *node, offsets []int32, shift int32) {
	next := s.next[:0]
	for _, e := range s.trail {
		if e.at < 0 || offsets[e.at] == offsets[e.at+1] {
			next = append(next, entry{-1, e.rep, e.def})
			continue
		}
		rep := e.rep
		for at := offsets[e.at]; at < offsets[e.at+1]; at++ {
			next = append(next, entry{at + shift, rep, list.def + 1})
			rep = list.rep + 1
		}
	}
	s.trail, s.next = next, s.trail
}

// addValues copies the values at some positions of an array's buffers.
func (s *shredder) addValues(data arrow.ArrayData, which selection) error {
	l, n := s.leaf, which.count()
	if n == 0 {
		return nil
	}
	s.values.n += n
	switch {
	case l.kind == format.ByteArray:
		return s.addStrings(as[int32](buffer(data, 1)), buffer(data, 2), which)
	case l.kind == format.Boolean:
		which.copyBits(extend(&s.data, n), buffer(data, 1))
	case l.converted:
		width := l.field.Type.(arrow.FixedWidthDataType).BitWidth() / 8
		which.copyFixed(resize(&s.picked, n*width), buffer(data, 1), width)
		if !l.toPhysical(extend(&s.data, n*l.width), s.picked) {
			return l.inputError("a decimal has more digits than its type allows")
		}
	default:
		which.copyFixed(extend(&s.data, n*l.width), buffer(data, 1), l.width)
	}
	return nil
}

func (s *shredder) addStrings(offsets []int32, data []byte, which selection) error {
	ends, first := extend(&s.offsets, which.count()), offsets[which.from]
	// Nulls seldom have bytes, so even picked strings usually lie end to end.
	total := int32(len(s.data))
	for i := range ends {
		at := which.at(i)
		total += offsets[at+1] - offsets[at]
		ends[i] = total
	}
	size := int(total - int32(len(s.data)))
	switch {
	case len(s.data)+size > maxPageSize:
		return s.leaf.inputError(pageTooLarge)
	case size == int(offsets[which.to]-first):
		s.data = append(s.data, data[first:offsets[which.to]]...)
	default:
		for _, at := range which.picks {
			s.data = append(s.data, data[offsets[at]:offsets[at+1]]...)
		}
	}
	return nil
}

// appendLevels encodes the levels of the loaded page. Those of a flat leaf are
// one run, or else its validity bitmap as one span of packed groups.
func (s *shredder) appendLevels(dst []byte) []byte {
	l := s.leaf
	if l.nested() {
		return appendLevels(appendLevels(dst, s.reps, l.rep), s.defs, l.def)
	}
	if !l.field.Nullable {
		return dst
	}
	return appendSection(dst, func(dst []byte) []byte {
		if s.values.n == 0 || s.values.n == s.entries {
			return appendRun(dst, int32(min(s.values.n, 1)), s.entries, 1)
		}
		return appendBits(appendGroupsHeader(dst, (s.entries+7)/8), s.present)
	})
}
