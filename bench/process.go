package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/tarn-table/tarn/bench/workload"
)

// request is a line sent to a driver: tarn_driver.go, or peers/driver.py.
type request struct {
	// Op is version, stage, load, open, upsert, patch, delete, scan, changes,
	// prepare_gets, get or close. Tarn's driver also knows generate and compact.
	Op string `json:"op"`
	// File is the Parquet file to stage, or the one that has the keys to get and
	// the columns to hand over.
	File string `json:"file"`
	// Out, if set, receives the rows of a query as an Arrow stream.
	Out   string         `json:"out"`
	Table *tableLayout   `json:"table,omitempty"`
	Shape workload.Shape `json:"shape"` // of the rows to generate
}

type tableLayout struct {
	Path      string   `json:"path"`
	Key       []string `json:"key"`
	Partition string   `json:"partition"`
	Feature   string   `json:"feature"`
	Rows      int64    `json:"rows"`
}

func layoutOf(path string, shape workload.Shape, rows int64) *tableLayout {
	return &tableLayout{Path: path, Key: shape.Key(), Partition: shape.Partition(), Rows: rows}
}

type reply struct {
	Seconds  float64 `json:"seconds"`
	Gets     int64   `json:"gets"` // how many there was time for; Seconds is their median
	Requests int64   `json:"requests"`
	Version  string  `json:"version"`
	Error    string  `json:"error"`
}

// usage is what the kernel has counted for a process and its descendants.
type usage struct {
	cpu     float64 // seconds
	peak    int64   // resident bytes
	written int64   // bytes passed to write calls
}

// cost is what one operation took.
type cost struct {
	Seconds   float64 `json:"seconds"`
	CPU       float64 `json:"cpu_seconds"`
	PeakBytes int64   `json:"peak_bytes"`
	Bytes     int64   `json:"bytes_written"`     // the growth of the table's files
	AllBytes  int64   `json:"all_bytes_written"` // with temporary files and overwrites
	Files     int64   `json:"files_written"`
	Requests  int64   `json:"requests,omitempty"`
}

var errTimeLimit = errors.New("exceeded the time limit")

// process is a running driver, which is watched from outside so that all
// systems are measured alike.
type process struct {
	command  *exec.Cmd
	kill     context.CancelFunc
	requests *json.Encoder
	replies  *json.Decoder
	limit    time.Duration // for each request
	log      string
	temp     string
	table    string
}

// startProcess runs a driver with a temporary folder of its own. Its log is
// kept, as the place to look after a failure.
func (s *session) startProcess(name string, limit time.Duration, program string, args ...string) *process {
	ctx, kill := context.WithCancel(s.ctx)
	p := &process{command: exec.CommandContext(ctx, program, args...), kill: kill, limit: limit}
	p.log, p.temp = place(s.dir, "logs/"+name+".log"), must(os.MkdirTemp(s.scratch, "temp-"))
	log := must(os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644))
	defer log.Close()
	p.command.Dir, p.command.Stderr = p.temp, log
	p.command.Env = append(os.Environ(), childVariable+"=1", "TMPDIR="+p.temp, "TZ=UTC")
	p.requests, p.replies = json.NewEncoder(must(p.command.StdinPipe())), json.NewDecoder(must(p.command.StdoutPipe()))
	ownGroup(p.command)
	check(p.command.Start())
	return p
}

func (p *process) stop() {
	p.kill()
	_ = p.command.Wait()
	os.RemoveAll(p.temp)
}

// ask sends a request and waits for its reply.
func (p *process) ask(r request) (answer reply) {
	if r.Table != nil {
		p.table = r.Table.Path
	}
	timer := time.AfterFunc(p.limit, p.kill)
	err := p.requests.Encode(r)
	if err == nil {
		err = p.replies.Decode(&answer)
	}
	if !timer.Stop() {
		abortf("%s %w of %v", r.Op, errTimeLimit, p.limit)
	}
	if err != nil || answer.Error != "" {
		fmt.Fprintln(os.Stderr, "see", p.log)
		abortf("%s: %s", r.Op, cmp.Or(answer.Error, "the driver ended"))
	}
	return answer
}

// measure is ask with an account of the cost, for each get if there are many.
func (p *process) measure(r request) (cost, reply) {
	pid := p.command.Process.Pid
	if r.Table != nil {
		p.table = r.Table.Path
	}
	files := fileSizes(p.table)
	resetPeak(pid)
	before := usageOf(pid)
	answer := p.ask(r)
	after, calls := usageOf(pid), max(answer.Gets, 1)
	c := cost{
		Seconds: answer.Seconds, CPU: (after.cpu - before.cpu) / float64(calls), PeakBytes: after.peak,
		AllBytes: (after.written - before.written) / calls, Requests: (answer.Requests + calls/2) / calls,
	}
	c.Files, c.Bytes = growth(files, fileSizes(p.table))
	return c, answer
}

func (p *process) cost(r request) cost {
	c, _ := p.measure(r)
	return c
}

// typical returns the cost with the median time, and the highest peak of all.
func typical(costs []cost) cost {
	sorted := slices.SortedFunc(slices.Values(costs), func(a, b cost) int { return cmp.Compare(a.Seconds, b.Seconds) })
	middle := sorted[(len(sorted)-1)/2]
	for _, c := range costs {
		middle.PeakBytes = max(middle.PeakBytes, c.PeakBytes)
	}
	return middle
}

// then returns the cost of c followed by next.
func (c cost) then(next cost) cost {
	return cost{
		c.Seconds + next.Seconds, c.CPU + next.CPU, max(c.PeakBytes, next.PeakBytes),
		c.Bytes + next.Bytes, c.AllBytes + next.AllBytes, c.Files + next.Files, c.Requests + next.Requests,
	}
}
