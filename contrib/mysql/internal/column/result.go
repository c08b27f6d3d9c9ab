package column

// AppendResult decodes one row of a prepared statement's result. Text must come
// in its column's own character set, and timestamps in UTC.
func (b *Builder) AppendResult(packet []byte) (err error) {
	defer recoverMalformed(&err)
	const reservedBits = 2
	start := 1 + (len(b.vectors)+reservedBits+7)/8
	nulls, data := packet[1:start], packet[start:len(packet):len(packet)]
	for i := range b.vectors {
		v := &b.vectors[i]
		switch {
		case isSet(nulls, i+reservedBits):
			v.null(b.rows)
		case v.form == plainForm || v.form == int24Form || v.form == yearForm:
			v.values, data = append(v.values, data[:v.size]...), data[v.size:]
		default:
			var value []byte
			if value, data = splitCounted(data); !v.appendSent(value) {
				v.null(b.rows)
			}
		}
	}
	if len(data) != 0 {
		return ErrMalformed
	}
	b.rows++
	return nil
}

func splitCounted(data []byte) (value, rest []byte) {
	start, n := 1, int(data[0])
	if n > 0xfb {
		start += [...]int{2, 3, 8}[n-0xfc]
		n = int(littleEndian(data[1:start]))
	}
	return data[start : start+n], data[start+n:]
}

// appendSent appends a value in a result's form, unless it is no real date.
func (v *vector) appendSent(value []byte) bool {
	var t [12]byte // the server leaves out the trailing fields of a time that are zero
	switch v.form {
	case decimalForm:
		v.decimal(value)
	case bitForm:
		v.values = le.AppendUint64(v.values, bigEndian(value))
	case dateForm:
		copy(t[:], value)
		return v.date(int(le.Uint16(t[:])), int(t[2]), int(t[3]))
	case dateTimeForm, timestampForm:
		copy(t[:], value)
		micros := clock(int(t[4]), int(t[5]), int(t[6])) + int64(le.Uint32(t[7:]))
		return v.dateTime(int(le.Uint16(t[:])), int(t[2]), int(t[3]), micros)
	case timeForm:
		copy(t[:], value)
		micros := clock(int(le.Uint32(t[1:]))*24+int(t[5]), int(t[6]), int(t[7])) + int64(le.Uint32(t[8:]))
		if t[0] != 0 {
			micros = -micros
		}
		v.values = le.AppendUint64(v.values, uint64(micros))
	default:
		v.text(value)
	}
	return true
}
