package table

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/tarn-table/tarn/internal/scratch"
)

// spool puts pieces, which come in any order, in the order in which they apply.
// Those that the budget has no room for wait in a temporary file.
type spool struct {
	table  *Table
	pieces []spooled
	file   scratch.File
}

type spooled struct {
	rank []byte
	part int
	// data is nil for a piece in the file.
	data           []byte
	offset, length int64
}

func (s *spool) add(header *pieceHeader, piece []byte) (err error) {
	p := spooled{rank: header.Rank, part: header.Part, length: int64(len(piece))}
	if s.table.budget.Reserve(p.length) {
		p.data = piece
	} else if p.offset, err = s.file.Append(piece); err != nil {
		return err
	}
	s.pieces = append(s.pieces, p)
	return nil
}

func (s *spool) drain(visit func(piece []byte) error) error {
	slices.SortStableFunc(s.pieces, func(a, b spooled) int { return cmp.Or(bytes.Compare(a.rank, b.rank), a.part-b.part) })
	for i, p := range s.pieces {
		if s.release(i); p.data == nil {
			p.data = make([]byte, p.length)
			if err := s.file.Read(p.data, p.offset); err != nil {
				return err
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
	s.file.Close()
}
