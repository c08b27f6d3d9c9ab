package main

import (
	"bufio"
	"encoding/json"
	"os"
	"sync"

	"github.com/tarn-table/tarn/cmd/tarn/internal/input"
	"github.com/tarn-table/tarn/cmd/tarn/internal/jsonl"
	"github.com/tarn-table/tarn/cmd/tarn/internal/output"
	"github.com/tarn-table/tarn/table"
)

// rejects is the file of the rows that a load leaves out. Without a path it
// does nothing.
type rejects struct {
	path string
	file *output.File

	// mu guards the rest: the reader and the table reject at the same time.
	mu     sync.Mutex
	buffer *bufio.Writer
	count  int64
}

// A rejection is a line of the file. It has Text if the row could not be read.
type rejection struct {
	input.Place
	Column string          `json:"column,omitempty"`
	Reason string          `json:"reason"`
	Text   string          `json:"text,omitempty"`
	Record json.RawMessage `json:"record,omitempty"`
}

func (r *rejects) open(inputs []string) (err error) {
	if r.path == "" {
		return nil
	}
	if existing, err := os.Stat(r.path); err == nil {
		for _, name := range inputs {
			if info, err := os.Stat(name); err == nil && os.SameFile(info, existing) {
				return misuse("the reject file would replace the input %s", name)
			}
		}
	}
	file, err := output.Create(r.path)
	if err == nil {
		r.file, r.buffer = file, bufio.NewWriter(file)
	}
	return err
}

func (r *rejects) addLine(place input.Place, bad *jsonl.Error) error {
	return r.add(rejection{Place: place, Column: bad.Column, Reason: bad.Reason, Text: bad.Text})
}

func (r *rejects) addRow(place input.Place, bad table.Rejected) error {
	return r.add(rejection{Place: place, Column: bad.Err.Column, Reason: bad.Err.Reason, Record: jsonl.AppendRow(nil, bad.Batch, bad.Index)})
}

func (r *rejects) add(line rejection) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count++
	encoder := json.NewEncoder(r.buffer)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(line)
}

func (r *rejects) publish() error {
	if r.file == nil {
		return nil
	}
	if err := r.buffer.Flush(); err != nil {
		return err
	}
	return r.file.Publish()
}

func (r *rejects) discard() {
	if r.file != nil {
		r.file.Discard()
	}
}

func (r *rejects) report(a *app) {
	if r.count > 0 {
		a.warn("rejected %s; see %s", plural(r.count, "row"), r.path)
	}
}
