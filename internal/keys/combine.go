package keys

import (
	"encoding/binary"

	"github.com/tarn-table/tarn/internal/columns"
	"github.com/tarn-table/tarn/internal/parallel"
)

// bytes returns the entries in view, end to end.
func (l *List) bytes() []byte {
	if l.Width > 0 {
		return l.Data
	}
	if len(l.Offsets) == 0 {
		return nil
	}
	return l.Data[l.Offsets[0]:l.Offsets[len(l.Offsets)-1]]
}

// Size returns the bytes of memory that the entries in view occupy.
func (l *List) Size() int {
	if l.Width > 0 {
		return len(l.Data)
	}
	return len(l.bytes()) + 4*len(l.Offsets)
}

// Join puts each entry of prefix before the matching entry of rest. An empty
// prefix list, as EncodeTuple makes of no columns, leaves rest as it is. The
// result must stay below 2 GiB.
func Join(prefix, rest List) List {
	if prefix.Len() == 0 {
		return rest
	}
	return join([]List{prefix, rest})
}

func join(parts []List) List {
	switch len(parts) {
	case 0:
		return List{}
	case 1:
		return parts[0]
	}
	n, size, width, fixed := parts[0].Len(), 0, 0, true
	for i := range parts {
		size += len(parts[i].bytes())
		width += parts[i].Width
		fixed = fixed && parts[i].Width > 0
	}
	data := make([]byte, size)
	if fixed {
		at := 0
		for _, part := range parts {
			scatter(data, at, width, part)
			at += part.Width
		}
		return List{Data: data, Width: width}
	}
	offsets, at := make([]int32, n+1), 0
	for i := range n {
		for p := range parts {
			at += copy(data[at:], parts[p].At(i))
		}
		offsets[i+1] = int32(at)
	}
	return List{Data: data, Offsets: offsets}
}

// scatter copies fixed-width entries to data[at], data[at+stride] and so on.
func scatter(data []byte, at, stride int, l List) {
	order, width := binary.NativeEndian, l.Width
	for from := 0; from < len(l.Data); from, at = from+width, at+stride {
		// Two words that may overlap spare a short entry the call.
		switch entry, to := l.Data[from:from+width], data[at:at+width]; {
		case width >= 8 && width <= 16:
			order.PutUint64(to, order.Uint64(entry))
			order.PutUint64(to[width-8:], order.Uint64(entry[width-8:]))
		case width >= 4 && width < 8:
			order.PutUint32(to, order.Uint32(entry))
			order.PutUint32(to[width-4:], order.Uint32(entry[width-4:]))
		default:
			copy(to, entry)
		}
	}
}

// Concat copies lists one after another. The result keeps a Width that all
// lists with entries share, and must stay below 2 GiB.
func Concat(lists ...List) List { return Means{}.Concat(lists...) }

// Concat is the function of that name.
func (m Means) Concat(lists ...List) List {
	n, size := 0, 0
	for _, l := range lists {
		n, size = n+l.Len(), size+len(l.bytes())
	}
	out := List{Data: columns.Make[byte](m.Scratch, size)[:0]}
	for _, l := range lists {
		if l.Width == 0 && cap(out.Offsets) <= 1 && l.Len() > 0 {
			out.Offsets = columns.Make[int32](m.Scratch, n+1)[:0]
		}
		out.Extend(l)
	}
	return out
}

// Take copies the given entries into a new list, which must stay below 2 GiB.
func (l *List) Take(rows []int32) List {
	taken, _ := Means{}.Take(*l, rows)
	return taken
}

// Take is the method of List.
func (m Means) Take(l List, rows []int32) (List, error) {
	if width := l.Width; width > 0 {
		data := columns.Make[byte](m.Scratch, width*len(rows))
		return List{Data: data, Width: width}, parallel.Split(m.Workers, len(rows), func(from, to int) {
			takeFixed(data[from*width:to*width], l.Data, width, rows[from:to])
		})
	}
	offsets := columns.Make[int32](m.Scratch, len(rows)+1)
	offsets[0] = 0
	for i, row := range rows {
		offsets[i+1] = offsets[i] + l.Offsets[row+1] - l.Offsets[row]
	}
	data := columns.Make[byte](m.Scratch, int(offsets[len(rows)]))
	return List{Data: data, Offsets: offsets}, parallel.Split(m.Workers, len(rows), func(from, to int) {
		for i, row := range rows[from:to] {
			copy(data[offsets[from+i]:], l.Data[l.Offsets[row]:l.Offsets[row+1]])
		}
	})
}

func takeFixed(out, source []byte, width int, rows []int32) {
	if width == 8 {
		for i, row := range rows {
			binary.NativeEndian.PutUint64(out[8*i:], binary.NativeEndian.Uint64(source[8*int(row):]))
		}
		return
	}
	// Whole blocks move with no call, so many loads are in flight. The next entry
	// overwrites the excess.
	const block = 48
	for i, row := range rows {
		if from, to := source[int(row)*width:], out[i*width:]; width <= block && len(from) >= block && len(to) >= block {
			value := [block]byte(from)
			*(*[block]byte)(to) = value
		} else {
			copy(to, from[:width])
		}
	}
}

// Extend copies entries to the end of a list that owns its memory. The list
// keeps a Width for as long as all its entries have it.
func (l *List) Extend(more List) {
	n := l.Len()
	if n == 0 {
		l.Width = more.Width
	}
	l.Data = append(l.Data, more.bytes()...)
	if l.Width > 0 && (l.Width == more.Width || more.Len() == 0) {
		return
	}
	if l.Width > 0 || n == 0 {
		l.Offsets = l.Offsets[:0]
		for i := range n + 1 {
			l.Offsets = append(l.Offsets, int32(i*l.Width))
		}
		l.Width = 0
	}
	for i := range more.Len() {
		l.Offsets = append(l.Offsets, l.Offsets[n+i]+int32(len(more.At(i))))
	}
}
