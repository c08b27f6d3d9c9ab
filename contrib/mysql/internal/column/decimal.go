package column

import "math/bits"

// packedSize returns the bytes in which MySQL stores so many decimal digits.
func packedSize(digits int) int { return digits/9*4 + (digits%9+1)/2 }

// appendPackedDecimal appends the digits of a decimal in its stored form: groups
// of nine digits, all bits inverted if it is negative, and the first bit flipped.
func appendPackedDecimal(dst, packed []byte, precision, scale int) []byte {
	var invert byte
	if packed[0]&0x80 == 0 {
		dst, invert = append(dst, '-'), 0xff
	}
	flip := byte(0x80)
	group := func(digits int) {
		var n uint32
		for range packedSize(digits) {
			n, packed, flip = n<<8|uint32(packed[0]^invert^flip), packed[1:], 0
		}
		dst = append(dst, "000000000"[:digits]...)
		for i := len(dst) - 1; n > 0 && i >= len(dst)-digits; i, n = i-1, n/10 {
			dst[i] = '0' + byte(n%10)
		}
	}
	whole := precision - scale
	start := len(dst)
	dst = append(dst, '0')
	group(whole % 9)
	for range whole / 9 {
		group(9)
	}
	dst = append(dst[:start], withoutLeadingZeros(dst[start:])...)
	if scale > 0 {
		dst = append(dst, '.')
		for range scale / 9 {
			group(9)
		}
		group(scale % 9)
	}
	return dst
}

func withoutLeadingZeros(number []byte) []byte {
	for len(number) > 1 && number[0] == '0' && number[1] != '.' {
		number = number[1:]
	}
	return number
}

// decimal appends a number that is written with exactly its column's scale.
func (v *vector) decimal(text []byte) {
	if v.size == 0 {
		v.values = append(v.values, withoutLeadingZeros(text)...) // ZEROFILL adds them
		v.end()
		return
	}
	var high, low uint64
	for _, c := range text {
		if c >= '0' {
			over, product := bits.Mul64(low, 10)
			sum, carry := bits.Add64(product, uint64(c-'0'), 0)
			high, low = high*10+over+carry, sum
		}
	}
	if text[0] == '-' {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high = -high - borrow
	}
	v.values = le.AppendUint64(le.AppendUint64(v.values, low), high)
}
