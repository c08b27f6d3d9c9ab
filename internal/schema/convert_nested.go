package schema

import (
	"math"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/tarn-table/tarn/internal/columns"
)

func (s source) structure(to *arrow.StructType) arrow.ArrayData {
	a := s.array.(*array.Struct)
	sources, _ := s.matching.pair(a.DataType().(*arrow.StructType), to, s.path) // check has paired them before
	nested := make([]arrow.ArrayData, len(sources))
	for i, at := range sources {
		switch f := to.Field(i); {
		case at < 0:
			nested[i] = columns.Nulls(f.Type, a.Len()).Data()
		case a.Field(at).Len() != a.Len():
			return s.abandon(to, "the array is malformed: a field is shorter than its struct")
		default:
			nested[i] = source{s.conversion, a.Field(at), join(s.path, f.Name), s.row}.convert(f.Type)
		}
	}
	return s.result(to, nested)
}

// list converts every kind of list, and maps.
func (s source) list(to arrow.DataType) arrow.ArrayData {
	a := s.array.(array.ListLike)
	all := a.ListValues()
	var offsets []int32
	var first int
	var problem string
	switch a.DataType().ID() {
	case arrow.LIST, arrow.MAP:
		offsets, first, problem = rebase(offsetsOf[int32](s), all.Len())
	case arrow.LARGE_LIST:
		offsets, first, problem = rebase(offsetsOf[int64](s), all.Len())
	case arrow.FIXED_SIZE_LIST:
		wide := make([]int64, a.Len()+1)
		for i := range a.Len() {
			wide[i], wide[i+1] = a.ValueOffsets(i)
		}
		offsets, first, problem = rebase(wide, all.Len())
	default:
		return s.listView(a, to)
	}
	if problem != "" {
		return s.abandon(to, problem)
	}
	elements := source{s.conversion, columns.Slice(all, first, first+int(offsets[a.Len()])), s.path, s.listOwner(offsets)}
	var converted arrow.ArrayData
	if mapping, ok := to.(*arrow.MapType); ok {
		converted = elements.entries(mapping)
	} else {
		elements.path = join(s.path, "element")
		converted = elements.convert(to.(arrow.ListLikeType).Elem())
	}
	return s.result(to, []arrow.ArrayData{converted}, arrow.GetBytes(offsets))
}

func offsetsOf[T int32 | int64](s source) []T {
	offset := s.array.Data().Offset()
	return arrow.GetData[T](s.buffer(1))[offset : offset+s.array.Len()+1]
}

// rebase checks offsets into size things, and returns them counted from the first.
func rebase[T int32 | int64](offsets []T, size int) (rebased []int32, first int, problem string) {
	start, end := offsets[0], offsets[len(offsets)-1]
	switch {
	case start < 0 || int64(end) > int64(size) || !slices.IsSorted(offsets):
		return nil, 0, badOffsets
	case int64(end-start) > math.MaxInt32:
		return nil, 0, tooLarge
	}
	if same, ok := any(offsets).([]int32); ok && start == 0 {
		return same, 0, ""
	}
	rebased = make([]int32, len(offsets))
	for i, offset := range offsets {
		rebased[i] = int32(offset - start)
	}
	return rebased, int(start), ""
}

func (s source) listOwner(offsets []int32) func(int) int {
	return func(element int) int {
		return s.row(sort.Search(len(offsets)-1, func(i int) bool { return int(offsets[i+1]) > element }))
	}
}

// entries converts the pairs of a map, whatever their fields are called.
func (s source) entries(to *arrow.MapType) arrow.ArrayData {
	a := s.array.(*array.Struct)
	key := source{s.conversion, a.Field(0), join(s.path, "key"), s.owner}
	value := source{s.conversion, a.Field(1), join(s.path, "value"), s.owner}
	keys := key.convert(to.KeyType())
	if keys.NullN() > 0 {
		for i := range keys.Len() {
			if bitutil.BitIsNotSet(keys.Buffers()[0].Bytes(), i) {
				key.rejectRow(s.owner(i), nullKey)
			}
		}
		// Arrow allows no null key, even where no row shows it.
		buffers := slices.Clone(keys.Buffers())
		buffers[0] = nil
		keys = array.NewData(keys.DataType(), keys.Len(), buffers, keys.Children(), 0, 0)
	}
	return newData(to.Elem(), a.Len(), nil, []arrow.ArrayData{keys, value.convert(to.ItemType())})
}

const nullKey = "a map's key is null"

func (s source) listView(a array.ListLike, to arrow.DataType) arrow.ArrayData {
	all := a.ListValues()
	if all.Len() > math.MaxInt32 {
		return s.abandon(to, tooLarge)
	}
	offsets := make([]int32, a.Len()+1)
	for i := range a.Len() {
		var start, end int64
		if a.IsValid(i) {
			start, end = a.ValueOffsets(i)
		}
		if start != end && (start < 0 || end < start || end > int64(all.Len())) {
			return s.abandon(to, badOffsets)
		}
		if int64(offsets[i])+end-start > math.MaxInt32 {
			return s.abandon(to, tooLarge)
		}
		offsets[i+1] = offsets[i] + int32(end-start)
	}
	picks := make([]int32, offsets[a.Len()])
	for i := range a.Len() {
		start, _ := a.ValueOffsets(i)
		for k := offsets[i]; k < offsets[i+1]; k++ {
			picks[k] = int32(start) + k - offsets[i]
		}
	}
	elements := source{s.conversion, all, join(s.path, "element"), s.listOwner(offsets)}
	converted := elements.pick(picks, to.(arrow.ListLikeType).Elem())
	return s.result(to, []arrow.ArrayData{converted}, arrow.GetBytes(offsets))
}

func (s source) decodeDictionary(a *array.Dictionary, to arrow.DataType) arrow.ArrayData {
	// Array.Dictionary would cache its result in the caller's array, without a lock.
	entries := array.MakeFromData(a.Data().Dictionary())
	defer entries.Release()
	size := min(entries.Len(), math.MaxInt32)
	picks := make([]int32, a.Len())
	for i := range picks {
		picks[i] = -1
		if a.IsNull(i) {
			continue
		}
		if index := a.GetValueIndex(i); index >= 0 && index < size {
			picks[i] = int32(index)
		} else {
			s.reject(i, "the index is outside the dictionary")
		}
	}
	s.array = entries
	return s.pick(picks, to)
}

func (s source) decodeRuns(a *array.RunEndEncoded, to arrow.DataType) arrow.ArrayData {
	ends := source{s.conversion, a.RunEndsArr(), s.path, func(int) int { return -1 }}
	runEnds := arrow.GetData[int64](ends.numbers(arrow.PrimitiveTypes.Int64))
	run, _ := slices.BinarySearch(runEnds, int64(a.Data().Offset())+1)
	picks := make([]int32, a.Len())
	for i := range picks {
		for runEnds[run] <= int64(a.Data().Offset()+i) {
			run++
		}
		picks[i] = int32(run)
	}
	if run >= a.Values().Len() {
		return s.abandon(to, badOffsets)
	}
	s.array = a.Values()
	return s.pick(picks, to)
}

// pick converts the slots that picks lists, each once however often it is
// listed; -1 gives null. Here the source's owner takes a position in picks.
func (s source) pick(picks []int32, to arrow.DataType) arrow.ArrayData {
	low, high := int32(math.MaxInt32), int32(-1)
	for _, p := range picks {
		if p >= 0 {
			low, high = min(low, p), max(high, p)
		}
	}
	if high < 0 {
		return columns.Nulls(to, len(picks)).Data()
	}
	for i, p := range picks {
		picks[i] = max(p-low, -1)
	}
	var owners []int // one more than the row, and made when first needed
	used := source{s.conversion, columns.Slice(s.array, int(low), int(high)+1), s.path, func(slot int) int {
		if owners == nil {
			owners = make([]int, high-low+1)
			for i, p := range picks {
				if p < 0 {
					continue
				}
				if row := s.owner(i); row >= 0 && (owners[p] == 0 || row < owners[p]) {
					owners[p] = row + 1
				}
			}
		}
		return owners[slot] - 1
	}}
	picked, err := columns.Take(array.MakeFromData(used.convert(to)), picks)
	if err != nil {
		s.rejectAll(tooLarge)
		return columns.Nulls(to, len(picks)).Data()
	}
	return picked.Data()
}
