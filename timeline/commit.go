package timeline

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/tarn-table/tarn/internal/failure"
)

// Format is the version of the on-disk format that this code reads and writes.
const Format = 1

// ErrNewerFormat means that a later release wrote the table.
var ErrNewerFormat = errors.New("the table has a newer format than this version of Tarn reads")

// Commit describes one commit.
type Commit struct {
	Number int64 `json:"commit"`
	// ID is the id of the transaction that made it.
	ID string `json:"id"`
	// Time never decreases from one commit to the next.
	Time      time.Time `json:"time"`
	Operation string    `json:"operation"`
	// Writer is the label that the writing program gave itself.
	Writer string `json:"writer,omitempty"`
	// Puts and Deletes count input rows, whether or not they won. Late counts
	// those whose event time was behind the watermark.
	Puts    int64 `json:"puts,omitempty"`
	Deletes int64 `json:"deletes,omitempty"`
	Late    int64 `json:"late,omitempty"`
	// Bytes is the size of the files that the transaction wrote.
	Bytes    int64         `json:"bytes,omitempty"`
	Duration time.Duration `json:"duration_ns,omitempty"`
	// Skipped tells a caller that there was nothing to commit. Number is then
	// that of the newest commit. It is never stored.
	Skipped bool `json:"skipped,omitempty"`
}

// record is the content of a commit's object.
type record struct {
	Format int    `json:"format"`
	Table  string `json:"table"`
	Commit
	Checkpoint *checkpoint `json:"checkpoint,omitempty"`
	// Either Change is set, or Manifest names the file that holds it.
	Change   *Change `json:"change,omitempty"`
	Manifest string  `json:"manifest,omitempty"`

	// framed is the object itself.
	framed []byte
}

// manifest is the content of the file that holds a large Change. Without the
// number, any other framed file would read as a change of nothing.
type manifest struct {
	Number int64 `json:"commit"`
	Change
}

// checkpoint names a file that holds the whole State of an earlier commit.
type checkpoint struct {
	Number int64  `json:"number"`
	Path   string `json:"path"`
}

// firstAfterCheckpoint is the first commit to replay to reach this one.
func (r *record) firstAfterCheckpoint() int64 {
	if r.Checkpoint == nil {
		return 0
	}
	return r.Checkpoint.Number + 1
}

func commitPath(n int64) string { return fmt.Sprintf("%s/%020d.commit", commitFolder, n) }

func parseRecord(name string, framed []byte) (*record, error) {
	r := &record{framed: framed}
	err := unframe(name, framed, r)
	switch {
	case r.Format > Format:
		return nil, fmt.Errorf("%w: %d, against %d", ErrNewerFormat, r.Format, Format)
	case err != nil:
		return nil, err
	case r.Format < 1 || r.Number < 0 || (r.Change == nil) == (r.Manifest == "") ||
		r.firstAfterCheckpoint() > r.Number || r.firstAfterCheckpoint() < max(r.Number-maxReplay, 0):
		return nil, failure.Corruptf(name, "not a commit")
	case r.Change != nil:
		err = r.Change.validate()
	default:
		err = checkPaths(r.Manifest)
	}
	if err == nil && r.Checkpoint != nil {
		err = checkPaths(r.Checkpoint.Path)
	}
	if err != nil {
		return nil, &failure.Corrupt{File: name, Err: err}
	}
	return r, nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksumLine(line []byte) []byte {
	return fmt.Appendf(nil, "\n%08x\n", crc32.Checksum(line, castagnoli))
}

// frame gives a line of JSON and a line with its checksum.
func frame(value any) ([]byte, error) {
	line, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return append(line, checksumLine(line)...), nil
}

func unframe(name string, framed []byte, into any) error {
	line, _, _ := bytes.Cut(framed, []byte("\n"))
	if !bytes.Equal(framed[len(line):], checksumLine(line)) {
		return failure.Corruptf(name, "checksum mismatch")
	}
	if err := json.Unmarshal(line, into); err != nil {
		return &failure.Corrupt{File: name, Err: err}
	}
	return nil
}
