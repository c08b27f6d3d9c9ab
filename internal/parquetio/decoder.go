package parquetio

import (
	"bytes"
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tarn-table/tarn/internal/columns"
)

// A decoder turns the wanted rows of a leaf's pages into one Arrow array.
//
// A page's levels translate wanted rows into wanted values, which go straight to
// the array's own buffer, end to end. If there were nulls, one last pass spreads
// the values out in place.
type decoder struct {
	leaf    *leaf
	chunk   *storedChunk
	scratch *columns.Scratch

	out        values
	slots      int     // values and nulls so far
	present    []byte  // a flag for each slot, or empty while there is no null
	reps, defs []int32 // nested leaves: the levels of the wanted rows

	dictionary      []byte
	dictionarySpans []span

	dictionaryBody, body []byte
	unconverted, numbers []byte
	flags                []byte
	pageReps, pageDefs   []int32
	indexes, wantedIndex []int32
	ranks, valuePicks    []int32
	spans                []span
}

func (d *decoder) begin(l *leaf, rows, stringBytes int) {
	d.leaf, d.slots = l, 0
	d.present, d.reps, d.defs = d.present[:0], d.reps[:0], d.defs[:0]
	switch {
	case l.kind == format.ByteArray:
		size := 4 * (rows + 1 + slack)
		offsets := as[int32](allocate(d.scratch, size)[:size])
		d.out = values{data: allocate(d.scratch, stringBytes), offsets: append(offsets[:0], 0)}
	case l.converted:
		d.out = values{data: resize(&d.unconverted, rows*l.width)[:0]}
	default:
		d.out = values{data: allocate(d.scratch, rows*l.width)}
	}
}

func (d *decoder) enterChunk(c *storedChunk, dictionaryPage []byte) (err error) {
	if d.chunk = c; c.encoding != format.RLEDictionary {
		return nil
	}
	h := pageHeader{dictionary: true, encoding: format.Plain}
	if d.dictionary, err = h.open(dictionaryPage, c.codec, &d.dictionaryBody); err != nil {
		return err
	}
	size, ok := h.entries*d.leaf.width, h.entries <= maxDictionaryEntries
	if ok && d.leaf.kind == format.ByteArray {
		size, ok = findSpans(resize(&d.dictionarySpans, h.entries), d.dictionary)
	}
	if !ok || size != len(d.dictionary) {
		return errHeader
	}
	return nil
}

func (d *decoder) addPage(page []byte, w *pageSelection) error {
	h := pageHeader{encoding: d.chunk.encoding}
	body, err := h.open(page, d.chunk.codec, &d.body)
	if err != nil {
		return err
	}
	if int64(h.entries) > d.chunk.entries || d.leaf.rep == 0 && h.entries != w.rows {
		return errHeader
	}
	p, ok := pageValues{body, w.rows, w.selection}, true
	switch {
	case d.leaf.nested():
		if h.entries > maxArraySize-len(d.defs) {
			return errTooLarge
		}
		p, ok = d.applyNestedLevels(body, h.entries, w)
	case d.leaf.field.Nullable:
		p, ok = d.applyFlatLevels(body, w)
	default:
		d.slots += w.count()
	}
	switch {
	case !ok:
		return errPage
	case p.wanted.count() == 0:
		return nil
	}
	d.out.n += p.wanted.count()
	if d.leaf.kind == format.ByteArray {
		return d.addStrings(&p)
	}
	if !d.addFixed(&p) {
		return errPage
	}
	return nil
}

// pageValues is what follows the levels of a page.
type pageValues struct {
	encoded []byte
	count   int
	wanted  selection
}

var one = []byte{1}

// addSlots returns the flags of n new slots.
func (d *decoder) addSlots(n int) []byte {
	fill(extend(&d.present, d.slots-len(d.present)), 1)
	d.slots += n
	return extend(&d.present, n)
}

func (d *decoder) applyFlatLevels(body []byte, w *pageSelection) (p pageValues, ok bool) {
	levels, rest, ok := cutSection(body)
	header, n := binary.Uvarint(levels)
	if !ok || n <= 0 {
		return p, false
	}
	p.encoded, levels = rest, levels[n:]
	if header == uint64(w.rows)<<1 && len(levels) == 1 {
		if levels[0] == 1 {
			d.slots += w.count()
			return pageValues{rest, w.rows, w.selection}, true
		}
		clear(d.addSlots(w.count()))
		return p, levels[0] == 0
	}
	if header != uint64(len(levels))<<1|1 || len(levels) != (w.rows+7)/8 {
		return p, false
	}
	flags := resize(&d.flags, w.rows)
	unpackBits(flags, levels, 0)
	w.copyFixed(d.addSlots(w.count()), flags, 1)
	p.count = bytes.Count(flags, one)
	if w.picks == nil {
		p.wanted.from = bytes.Count(flags[:w.from], one)
		p.wanted.to = p.wanted.from + bytes.Count(flags[w.from:w.to], one)
		return p, true
	}
	ranks, rank := resize(&d.ranks, w.to), int32(0)
	for i, f := range flags[:len(ranks)] {
		ranks[i] = rank
		rank += int32(f)
	}
	picks, count := resize(&d.valuePicks, len(w.picks)), 0
	for _, row := range w.picks {
		picks[count] = ranks[row]
		count += int(flags[row])
	}
	if p.wanted = selectPicks(picks[:count]); w.plugged != nil {
		p.wanted = selection{to: p.count, picks: picks[:count]}
	}
	return p, true
}

func (d *decoder) applyNestedLevels(body []byte, entries int, w *pageSelection) (p pageValues, ok bool) {
	l := d.leaf
	// The header's count has no checksum, so it sizes nothing until the levels confirm it.
	if section, _, _ := cutSection(body); l.rep > 0 && countHybrid(section, levelWidth(l.rep)) != entries {
		return p, false
	}
	reps, defs := resize(&d.pageReps, entries), resize(&d.pageDefs, entries)
	if body, ok = decodeLevels(reps, body, l.rep); !ok || entries == 0 || reps[0] != 0 {
		return p, false
	}
	if p.encoded, ok = decodeLevels(defs, body, l.def); !ok {
		return p, false
	}
	wanted := resize(&d.flags, w.rows)
	clear(wanted)
	for i := range w.count() {
		wanted[w.at(i)] = 1
	}
	// Every entry is written, and kept only if it is wanted: that needs no branch.
	outReps, outDefs, present := extend(&d.reps, entries), extend(&d.defs, entries), d.addSlots(entries)
	picks := resize(&d.valuePicks, entries)
	row, kept, slots, picked := -1, 0, 0, 0
	for i, def := range defs {
		if row += int(flag(reps[i] == 0)); row >= len(wanted) {
			return p, false
		}
		keep, isValue := wanted[row], flag(def == l.def)
		outReps[kept], outDefs[kept], present[slots], picks[picked] = reps[i], def, isValue, int32(p.count)
		kept += int(keep)
		slots += int(keep & flag(def >= l.slotDef))
		picked += int(keep & isValue)
		p.count += int(isValue)
	}
	end := len(d.defs) - entries + kept
	d.slots -= entries - slots
	d.reps, d.defs, d.present = d.reps[:end], d.defs[:end], d.present[:d.slots]
	p.wanted = selectPicks(picks[:picked])
	return p, row == w.rows-1
}

// dictionaryIndexes returns those of the wanted values.
func (d *decoder) dictionaryIndexes(p *pageValues) ([]int32, bool) {
	indexes := resize(&d.indexes, p.count)
	if len(p.encoded) == 0 || !decodeHybrid(indexes, p.encoded[1:], int(p.encoded[0])) {
		return nil, false
	}
	if picks := p.wanted.picks; picks != nil {
		p.wanted.copyFixed(bytesOf(resize(&d.wantedIndex, len(picks))), bytesOf(indexes), 4)
		return d.wantedIndex, true
	}
	return indexes[p.wanted.from:p.wanted.to], true
}

func (d *decoder) addFixed(p *pageValues) bool {
	width := d.leaf.width
	out := extend(&d.out.data, p.wanted.count()*width)
	switch {
	case d.chunk.encoding == format.RLEDictionary:
		indexes, ok := d.dictionaryIndexes(p)
		return ok && gatherFixed(out, d.dictionary, width, indexes)
	case d.chunk.encoding == format.DeltaBinaryPacked:
		if p.wanted.picks == nil && p.wanted.from == 0 {
			return d.decodeDeltas(out, p)
		}
		if whole := p.wanted.to * width; p.wanted.plugged != nil && whole+slack <= cap(out) {
			// The next page overwrites the rows that were moved into the holes.
			ok := d.decodeDeltas(out[:whole], p)
			p.wanted.plug(out, out[:whole], width)
			return ok
		}
		if !d.decodeDeltas(resize(&d.numbers, p.wanted.to*width), p) {
			return false
		}
		p.wanted.copyFixed(out, d.numbers, width)
	case d.leaf.kind == format.Boolean:
		if len(p.encoded) != (p.count+7)/8 {
			return false
		}
		p.wanted.copyBits(out, p.encoded)
	default:
		if len(p.encoded) != p.count*width {
			return false
		}
		p.wanted.copyFixed(out, p.encoded, width)
	}
	return true
}

func (d *decoder) decodeDeltas(dst []byte, p *pageValues) (ok bool) {
	if d.leaf.kind == format.Int32 {
		_, ok = decodeDeltas(as[int32](dst), p.encoded, p.count)
	} else {
		_, ok = decodeDeltas(as[int64](dst), p.encoded, p.count)
	}
	return ok
}

func (d *decoder) addStrings(p *pageValues) error {
	if d.chunk.encoding == format.RLEDictionary {
		indexes, ok := d.dictionaryIndexes(p)
		if !ok {
			return errPage
		}
		return appendStrings(&d.out, d.dictionary, d.dictionarySpans, indexes, false)
	}
	lengths := resize(&d.indexes, p.count)
	text, ok := decodeDeltas(lengths, p.encoded, p.count)
	switch {
	case !ok:
		return errPage
	case p.wanted.picks == nil:
		return appendText(&d.out, text, lengths[:p.wanted.to], p.wanted.from)
	case !layOutSpans(resize(&d.spans, p.wanted.to), lengths, len(text)):
		return errPage
	}
	return appendStrings(&d.out, text, d.spans, p.wanted.picks, 16*p.wanted.count() > 15*(p.wanted.to-p.wanted.from))
}

func (d *decoder) finish() *array.Data {
	if d.out.n == d.slots {
		return d.leaf.arrayData(d.out, nil, 0)
	}
	d.addSlots(0)
	missing := d.slots - d.out.n
	if d.leaf.kind == format.ByteArray {
		extend(&d.out.offsets, missing)
		spreadOffsets(d.out.offsets, d.present, d.out.n)
	} else {
		extend(&d.out.data, missing*d.leaf.width)
		spreadFixed(d.out.data, d.leaf.width, d.present, d.out.n)
	}
	d.out.n = d.slots
	validity, nulls := d.leaf.validity(d.present)
	return d.leaf.arrayData(d.out, validity, nulls)
}

// validity is nil without nulls. A required field has none, even under a null parent.
func (n *node) validity(present []byte) (bitmap *memory.Buffer, nulls int) {
	if nulls = len(present) - bytes.Count(present, one); nulls == 0 || !n.field.Nullable {
		return nil, 0
	}
	return memory.NewBufferBytes(appendBits(nil, present)), nulls
}

// spreadFixed moves the first count values to the present slots, and zeroes the others.
func spreadFixed(data []byte, width int, present []byte, count int) {
	switch width {
	case 1:
		spreadNumbers(data, present, count)
	case 4:
		spreadNumbers(as[uint32](data), present, count)
	case 8:
		spreadNumbers(as[uint64](data), present, count)
	default:
		for i := len(present) - 1; i >= count; i-- {
			if slot := data[i*width:][:width]; present[i] == 0 {
				clear(slot)
			} else {
				count--
				copy(slot, data[count*width:])
			}
		}
	}
}

func spreadNumbers[T uint8 | uint32 | uint64](data []T, present []byte, count int) {
	for i := len(present) - 1; i >= count; i-- {
		count -= int(present[i])
		data[i] = data[count] & -T(present[i])
	}
}

func spreadOffsets(offsets []int32, present []byte, count int) {
	for i := len(present) - 1; i >= count; i-- {
		offsets[i+1] = offsets[count]
		count -= int(present[i])
	}
}
