package table

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
)

// spool puts pieces, which come in any order, in the order in which they apply.
// Those that the budget has no room for wait in a temporary file.
type spool struct {
	table  *Table
	pieces []spooled
	file   *os.File
	size   int64
}

type spooled struct {
	rank []byte
	part int
	// data is nil for a piece in the file.
	data           []byte
	offset, length int64
}

func (s *spool) add(header *pieceHeader, piece []byte) (err error) {
	p := spooled{rank: header.Rank, part: header.Part, offset: s.size, length: int64(len(piece))}
	if s.table.budget.Reserve(p.length) {
		p.data = piece
	} else {
		if s.file == nil {
			if s.file, err = os.CreateTemp(s.table.opts.SpillDir, "tarn-spill-"); err == nil {
				_ = os.Remove(s.file.Name()) // where this works, even a killed process leaves none
			}
		}
		if err == nil {
			_, err = s.file.Write(piece)
		}
		if err != nil {
			return fmt.Errorf("spilling input that exceeds the memory budget: %w", err)
		}
		s.size += p.length
	}
	s.pieces = append(s.pieces, p)
	return nil
}

func (s *spool) drain(visit func(piece []byte) error) error {
	slices.SortStableFunc(s.pieces, func(a, b spooled) int { return cmp.Or(bytes.Compare(a.rank, b.rank), a.part-b.part) })
	for i, p := range s.pieces {
		if s.release(i); p.data == nil {
			p.data = make([]byte, p.length)
			if _, err := s.file.ReadAt(p.data, p.offset); err != nil {
				return fmt.Errorf("reading the spill file: %w", err)
			}
		}
		if err := visit(p.data); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) release(i int) {
	s.table.budget.Return(int64(len(s.pieces[i].data)))
	s.pieces[i].data = nil
}

func (s *spool) close() {
	for i := range s.pieces {
		s.release(i)
	}
	if s.file != nil {
		s.file.Close()
		os.Remove(s.file.Name())
	}
}
