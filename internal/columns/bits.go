package columns

import "encoding/binary"

// A bitSource is a bitmap or, if that is empty, a constant.
type bitSource struct {
	bits     []byte
	offset   int
	constant bool
}

// wordBits is how many bits one unaligned 8-byte load is sure to hold.
const wordBits = 56

// word returns at least wordBits bits from a row on.
func (s *bitSource) word(row int) uint64 {
	if len(s.bits) == 0 {
		if s.constant {
			return ^uint64(0)
		}
		return 0
	}
	at := uint(s.offset + row)
	rest := s.bits[at/8:]
	if len(rest) < 8 {
		var padded [8]byte
		copy(padded[:], rest)
		return binary.LittleEndian.Uint64(padded[:]) >> (at % 8)
	}
	return binary.LittleEndian.Uint64(rest) >> (at % 8)
}

func (p *Plan) gatherBits(sources []bitSource) []byte {
	out := make([]byte, p.length/8+8)
	if p.picks == nil {
		copyBitRuns(out, sources, p.runs)
	} else {
		pickBits(out, sources, p.picks)
	}
	return out[:(p.length+7)/8]
}

// copyBitRuns needs 8 spare bytes at the end of out.
func copyBitRuns(out []byte, sources []bitSource, runs []run) {
	var pending uint64 // the bits of the byte that is not full yet
	var at uint
	for _, r := range runs {
		source := &sources[r.slot]
		for done := 0; done < int(r.length); done += wordBits {
			n := uint(min(wordBits, int(r.length)-done))
			pending |= (source.word(int(r.row)+done) & (1<<n - 1)) << (at % 8)
			binary.LittleEndian.PutUint64(out[at/8:], pending)
			pending >>= (at%8 + n) &^ 7
			at += n
		}
	}
}

func pickBits(out []byte, sources []bitSource, picks []Pick) {
	for at := 0; at < len(picks); at += 64 {
		var word uint64
		for i, pick := range picks[at:min(at+64, len(picks))] {
			var bit byte
			if source := &sources[pick.Source+1]; len(source.bits) > 0 {
				row := uint(source.offset + int(pick.Row))
				bit = source.bits[row/8] >> (row % 8) & 1
			} else if source.constant {
				bit = 1
			}
			word |= uint64(bit) << (i & 63)
		}
		binary.LittleEndian.PutUint64(out[at/8:], word)
	}
}
