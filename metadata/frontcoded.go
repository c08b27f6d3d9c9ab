package metadata

import (
	"bytes"
	"encoding/binary"
	"math"
	"sort"

	"github.com/tarn-table/tarn/internal/keys"
)

const restartInterval = 16

// frontCoded packs any keys: each is stored as the number of bytes that it
// shares with the one before, and the rest. Every 16th shares nothing and has
// its offset listed, so that a lookup can start there.
type frontCoded struct {
	count           int
	restarts, coded []byte
}

func restarts(count int) int { return (count + restartInterval - 1) / restartInterval }

func appendFrontCoded(out []byte, list Keys, skip int) []byte {
	table := len(out)
	out, _ = extend(out, 4*restarts(list.Len()))
	start := len(out)
	var last []byte
	for i := range list.Len() {
		if i%restartInterval == 0 {
			binary.LittleEndian.PutUint32(out[table+4*(i/restartInterval):], uint32(len(out)-start))
			last = nil
		}
		key := list.At(i)[skip:]
		shared := keys.CommonPrefix(last, key)
		out, last = appendSized(binary.AppendUvarint(out, uint64(shared)), key[shared:]), key
	}
	return out
}

func (f *frontCoded) parse(in *scanner, count int) {
	f.count, f.restarts = count, in.bytes(4*restarts(count))
	f.coded = in.rest
}

func (f *frontCoded) restart(i int) scanner {
	offset := uint64(binary.LittleEndian.Uint32(f.restarts[4*i:]))
	return scanner{rest: f.coded[min(offset, uint64(len(f.coded))):]}
}

func (s *scanner) codedKey() (shared int, rest []byte) {
	if r := s.rest; len(r) >= 2 && r[0]|r[1] < 0x80 && 2+int(r[1]) <= len(r) {
		s.rest = r[2+r[1]:]
		return int(r[0]), r[2 : 2+r[1]]
	}
	return s.number(math.MaxInt32), s.sized()
}

func (f *frontCoded) find(suffix []byte) int {
	restart := sort.Search(restarts(f.count)-1, func(i int) bool {
		in := f.restart(i + 1)
		_, key := in.codedKey()
		return bytes.Compare(key, suffix) > 0
	})
	// The key before is less than the suffix, and agrees in matched bytes.
	in, matched := f.restart(restart), 0
	for i := restart * restartInterval; i < min((restart+1)*restartInterval, f.count); i++ {
		shared, rest := in.codedKey()
		if in.failed || shared < matched {
			break
		}
		if shared > matched {
			continue
		}
		same := keys.CommonPrefix(rest, suffix[matched:])
		matched += same
		if same == len(rest) && matched == len(suffix) {
			return i
		}
		if matched == len(suffix) || same < len(rest) && rest[same] > suffix[matched] {
			break
		}
	}
	return -1
}

func (f *frontCoded) decode(into *Keys, prefix []byte, limit int) bool {
	in, last := scanner{rest: f.coded}, prefix
	for i := range f.count {
		shared, rest := in.codedKey()
		if in.failed || shared > len(last)-len(prefix) || len(into.Data)+len(prefix)+shared+len(rest) > limit {
			return false
		}
		into.Data = append(into.Data, last[:len(prefix)+shared]...)
		into.Append(rest)
		last = into.At(i)
	}
	return true
}
