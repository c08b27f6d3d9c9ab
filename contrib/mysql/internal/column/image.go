package column

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

var le = binary.LittleEndian

// Change is what a binlog event does to its rows.
type Change int

// The kinds of change.
const (
	Insert Change = iota
	Update
	Delete
)

// AppendImages decodes the full row images of one binlog event. An update that
// changes any byte of the key, its letter case too, first deletes the old key.
func (b *Builder) AppendImages(change Change, data []byte) (err error) {
	defer recoverMalformed(&err)
	data = data[:len(data):len(data)]
	for len(data) > 0 {
		switch change {
		case Insert:
			data = b.image(data, false)
		case Delete:
			data = b.image(data, true)
		case Update:
			after := b.skipImage(data)
			if !b.sameKey(data, after) {
				b.image(data, true)
			}
			data = b.image(after, false)
		}
	}
	return nil
}

func storedSize(c Column) int {
	fraction := (c.Type.Scale + 1) / 2
	switch c.Type.Kind {
	case Int, Float:
		return int(c.Type.Size)
	case Decimal:
		return packedSize(int(c.Type.Size)-c.Type.Scale) + packedSize(c.Type.Scale)
	case Bit:
		return int(c.Type.Size+7) / 8
	case Year:
		return 1
	case Date:
		return 3
	case Time:
		return 3 + fraction
	case DateTime:
		return 5 + fraction
	case Timestamp:
		return 4 + fraction
	case Enum, Set:
		return c.Width
	}
	return 0
}

func (b *Builder) splitImage(image []byte) (nulls, values []byte) {
	n := (len(b.vectors) + 7) / 8
	return image[:n], image[n:]
}

func isSet(bitmap []byte, i int) bool { return bitmap[i>>3]&(1<<(i&7)) != 0 }

// next splits the column's value from the front of data.
func (v *vector) next(data []byte) (value, rest []byte) {
	if v.stored > 0 {
		return data[:v.stored], data[v.stored:]
	}
	end := v.Width + int(littleEndian(data[:v.Width]))
	return data[v.Width:end], data[end:]
}

func (b *Builder) skipImage(image []byte) []byte {
	nulls, data := b.splitImage(image)
	for i := range b.vectors {
		if !isSet(nulls, i) {
			_, data = b.vectors[i].next(data)
		}
	}
	return data
}

func (b *Builder) sameKey(before, after []byte) bool {
	nullsBefore, before := b.splitImage(before)
	nullsAfter, after := b.splitImage(after)
	for i := range b.keyEnd {
		var was, is []byte
		v := &b.vectors[i]
		if !isSet(nullsBefore, i) {
			was, before = v.next(before)
		}
		if !isSet(nullsAfter, i) {
			is, after = v.next(after)
		}
		if v.key && !bytes.Equal(was, is) {
			return false
		}
	}
	return true
}

func (b *Builder) image(image []byte, deleted bool) (rest []byte) {
	nulls, data := b.splitImage(image)
	for i := range b.vectors {
		v := &b.vectors[i]
		if isSet(nulls, i) {
			v.null(b.rows)
			continue
		}
		var value []byte
		if value, data = v.next(data); deleted && !v.key || !v.appendStored(value) {
			v.null(b.rows)
		}
	}
	if deleted {
		b.deletes = append(b.deletes, int32(b.rows))
	}
	b.rows++
	return data
}

// appendStored appends a value in the binlog's form, unless it is no real date.
func (v *vector) appendStored(value []byte) bool {
	switch v.form {
	case plainForm:
		v.values = append(v.values, value...)
	case bytesForm:
		v.text(value)
	case int24Form:
		n := uint32(littleEndian(value))
		if !v.Type.Unsigned {
			n = uint32(int32(n<<8) >> 8)
		}
		v.values = le.AppendUint32(v.values, n)
	case decimalForm:
		var text [96]byte
		v.decimal(appendPackedDecimal(text[:0], value, int(v.Type.Size), v.Type.Scale))
	case bitForm:
		v.values = le.AppendUint64(v.values, bigEndian(value))
	case yearForm:
		year := uint16(value[0])
		if year != 0 {
			year += 1900
		}
		v.values = le.AppendUint16(v.values, year)
	case dateForm:
		n := int(littleEndian(value))
		return v.date(n>>9, n>>5&15, n&31)
	case timeForm:
		v.values = le.AppendUint64(v.values, uint64(storedTime(value)))
	case dateTimeForm:
		n := int(bigEndian(value[:5]) &^ (1 << 39))
		months := n >> 22
		return v.dateTime(months/13, months%13, n>>17&31, clock(n>>12&31, n>>6&63, n&63)+storedMicros(value[5:]))
	case timestampForm:
		micros := int64(bigEndian(value[:4]))*1e6 + storedMicros(value[4:])
		if micros == 0 {
			return false
		}
		v.values = le.AppendUint64(v.values, uint64(micros))
	case enumForm:
		if n := littleEndian(value); n > 0 {
			v.values = append(v.values, v.Labels[n-1]...)
		}
		v.end()
	case setForm:
		v.set(littleEndian(value))
	case jsonForm:
		v.values = appendJSON(v.values, value)
		v.end()
	}
	return true
}

func (v *vector) set(members uint64) {
	start := len(v.values)
	for ; members != 0; members &= members - 1 {
		if len(v.values) > start { // as in the server, which puts no comma after an empty label
			v.values = append(v.values, ',')
		}
		v.values = append(v.values, v.Labels[bits.TrailingZeros64(members)]...)
	}
	v.end()
}
