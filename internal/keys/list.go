// Package keys turns column values into bytes that sort as the values do, and
// sorts, searches and hashes those bytes.
package keys

// List is a column of byte strings. With Width above zero every entry has that
// length and Offsets is unused; otherwise entry i is
// Data[Offsets[i]:Offsets[i+1]]. A List may share memory with an Arrow array,
// so its bytes are never changed in place.
type List struct {
	Data    []byte
	Offsets []int32
	Width   int
}

// Len returns the number of entries.
func (l *List) Len() int {
	if l.Width > 0 {
		return len(l.Data) / l.Width
	}
	return max(len(l.Offsets)-1, 0)
}

// At returns entry i without copying it.
func (l *List) At(i int) []byte {
	if l.Width > 0 {
		return l.Data[i*l.Width : (i+1)*l.Width]
	}
	return l.Data[l.Offsets[i]:l.Offsets[i+1]]
}

// Slice returns entries from up to but excluding to, without copying them.
func (l *List) Slice(from, to int) List {
	if l.Width > 0 {
		return List{Data: l.Data[from*l.Width : to*l.Width], Width: l.Width}
	}
	if from == to {
		return List{}
	}
	return List{Data: l.Data, Offsets: l.Offsets[from : to+1]}
}

// Append copies key to the end of a list that started as the zero List.
func (l *List) Append(key []byte) {
	if len(l.Offsets) == 0 {
		l.Offsets = append(l.Offsets, 0)
	}
	l.Data = append(l.Data, key...)
	l.Offsets = append(l.Offsets, int32(len(l.Data)))
}

// Bounds summarises one column over a file, a row group or a page, with values
// encoded as by Values. Min and Max may be looser than the true extremes.
type Bounds struct {
	// Min and Max enclose every value that is neither null nor NaN. They mean
	// nothing unless Known is set.
	Min, Max []byte
	Known    bool
	// MaybeNaN is set unless the column is known to hold no NaN.
	MaybeNaN    bool
	Rows, Nulls int64
}
