package tarnbeam

import (
	"encoding/json"
	"errors"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tarn-table/tarn/table"
)

// dossier is what a coordinator knows of one commit. Each step sends its part as
// a dossier in JSON, and a shuffle to one key brings the parts together.
type dossier struct {
	Write      *table.WritePlan      `json:",omitempty"`
	Compaction *table.CompactionPlan `json:",omitempty"`
	// Offsets holds each source's greatest.
	Offsets   map[string]int64         `json:",omitempty"`
	Results   []table.WriteResult      `json:",omitempty"`
	Compacted []table.CompactionResult `json:",omitempty"`
	// Herald marks the piece that brings the briefs: see planFn.
	Herald uint64 `json:",omitempty"`
	// End is the last millisecond of the window.
	End int64 `json:",omitempty"`
}

func init() {
	beam.RegisterFunction(joinFn)
}

// gather brings the parts of each window's dossier together.
func gather(s beam.Scope, parts ...beam.PCollection) beam.PCollection {
	s = s.Scope("Gather")
	return beam.GroupByKey(s, beam.AddFixedKey(s, beam.Flatten(s, parts...)))
}

func readDossier(parts func(*[]byte) bool) (*dossier, error) {
	whole := new(dossier)
	for text := []byte(nil); parts(&text); {
		var part dossier
		if err := json.Unmarshal(text, &part); err != nil {
			return nil, err
		}
		if part.Write != nil {
			whole.Write, whole.Offsets, whole.Herald, whole.End = part.Write, part.Offsets, part.Herald, part.End
		} else if part.Compaction != nil {
			whole.Compaction = part.Compaction
		}
		whole.Results, whole.Compacted = append(whole.Results, part.Results...), append(whole.Compacted, part.Compacted...)
	}
	if whole.Write == nil && whole.Compaction == nil {
		return nil, errNoPlan
	}
	return whole, nil
}

var errNoPlan = errors.New("a window has no plan")

func joinFn(_ int, parts func(*[]byte) bool, emit func([]byte)) error {
	whole, err := readDossier(parts)
	if err != nil {
		return err
	}
	return send(emit, whole)
}

// send emits values as JSON.
func send[T any](emit func([]byte), values ...T) error {
	for _, value := range values {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		emit(text)
	}
	return nil
}
