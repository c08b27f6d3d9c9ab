// Package binlog reads a server's binlog as a sequence of typed events.
package binlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/gtid"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
)

const (
	heartbeat = 100 * time.Millisecond
	// silence is how long a stream may lack even heartbeats before it counts as lost.
	silence = 30 * time.Second
)

var le = binary.LittleEndian

// Kind is a kind of Event.
type Kind int

// The kinds of event.
const (
	Other     Kind = iota
	Begin          // a transaction or a lone statement follows: ID and Time
	Rows           // Table, Change, and Images or Flaw
	Statement      // SQL and Session
	Commit
	Prepare   // the first phase of an XA transaction ends
	Heartbeat // the server has nothing to send
	Incident  // the server admits that changes are missing from its binlog
)

// Event is one event. Only the fields that its Kind names are set.
type Event struct {
	Kind Kind
	// Bytes is how much the server sent for it.
	Bytes int

	ID   gtid.ID
	Time time.Time

	Table  *TableMap
	Change column.Change
	Images []byte
	// Flaw says why the images cannot be used.
	Flaw error

	SQL     string
	Session ddl.Session
}

// Stream is one connection's worth of a binlog.
type Stream struct {
	ctx    context.Context
	server *source.Server
	conn   *source.Conn
	unhook func() bool

	format   []byte // the event that describes the current file
	checksum bool
	tables   map[uint64]*TableMap
	event    Event

	payload   *zstd.Decoder
	inPayload bool
	inner     []byte
}

// Open streams the transactions that are not in have, until ctx ends.
func Open(ctx context.Context, server *source.Server, have gtid.Set, replica uuid.UUID) (*Stream, error) {
	conn, err := source.Dial(ctx, server.Endpoint)
	if err != nil {
		return nil, err
	}
	s := &Stream{ctx: ctx, server: server, conn: conn, unhook: context.AfterFunc(ctx, conn.Close)}
	if err := conn.RequestBinlog(have, replica, heartbeat, silence); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the stream.
func (s *Stream) Close() {
	s.unhook()
	s.conn.Close()
	if s.payload != nil {
		s.payload.Close()
	}
}

const errMalformed = source.Unsupported("the binlog has a malformed event")

// Next returns the next event, which is valid until the next call.
func (s *Stream) Next() (e *Event, err error) {
	defer func() {
		if recover() != nil { // an event ended before its fields did
			e, err = nil, errMalformed
		}
	}()
	s.event.Kind, s.event.Bytes = Other, 0
	raw, err := s.read()
	if err != nil || raw == nil {
		return &s.event, err
	}
	return &s.event, s.decode(raw)
}

// read returns the next event without its checksum, or nil if it dealt with it.
func (s *Stream) read() ([]byte, error) {
	if s.inPayload {
		return s.readInner()
	}
	raw, err := s.conn.NextEvent()
	if err != nil {
		return nil, err
	}
	s.event.Bytes = len(raw)
	switch replication.EventType(raw[4]) {
	case replication.FORMAT_DESCRIPTION_EVENT:
		s.format, s.tables = slices.Clone(raw), map[uint64]*TableMap{}
		s.checksum = raw[len(raw)-5] == byte(replication.BINLOG_CHECKSUM_ALG_CRC32)
		return nil, nil
	case replication.ROTATE_EVENT:
		return nil, nil
	case replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2:
		s.event.Kind = Heartbeat
		return nil, nil
	}
	if end := len(raw) - replication.BinlogChecksumLength; s.checksum {
		if crc32.ChecksumIEEE(raw[:end]) != le.Uint32(raw[end:]) {
			return nil, errors.New("an event of the binlog fails its checksum")
		}
		raw = raw[:end:end]
	}
	return raw, nil
}

func (s *Stream) decode(raw []byte) error {
	e, body := &s.event, raw[replication.EventHeaderSize:]
	switch replication.EventType(raw[4]) {
	case replication.GTID_EVENT:
		var g replication.GTIDEvent
		return s.begin(&g, g.Decode(body))
	case replication.GTID_TAGGED_LOG_EVENT:
		var g replication.GtidTaggedLogEvent
		return s.begin(&g.GTIDEvent, g.Decode(body))
	case replication.ANONYMOUS_GTID_EVENT:
		return source.Unsupported("the binlog has a transaction without a GTID: gtid_mode must stay ON")
	case replication.QUERY_EVENT:
		return s.statement(body, 0)
	case replication.EXECUTE_LOAD_QUERY_EVENT:
		return s.statement(body, 13)
	case replication.TABLE_MAP_EVENT:
		s.mapTable(raw)
	case replication.WRITE_ROWS_EVENTv2:
		return s.rows(column.Insert, body)
	case replication.UPDATE_ROWS_EVENTv2:
		return s.rows(column.Update, body)
	case replication.DELETE_ROWS_EVENTv2:
		return s.rows(column.Delete, body)
	case replication.PARTIAL_UPDATE_ROWS_EVENT:
		defer func() { e.Flaw = errPartialJSON }()
		return s.rows(column.Update, body)
	case replication.WRITE_ROWS_EVENTv1, replication.UPDATE_ROWS_EVENTv1, replication.DELETE_ROWS_EVENTv1:
		return source.Unsupported("the binlog has rows in the old format: turn off log_bin_use_v1_row_events")
	case replication.XID_EVENT:
		e.Kind = Commit
	case replication.XA_PREPARE_LOG_EVENT:
		if e.Kind = Prepare; body[0] != 0 { // XA COMMIT ONE PHASE
			e.Kind = Commit
		}
	case replication.INCIDENT_EVENT:
		e.Kind = Incident
	case replication.TRANSACTION_PAYLOAD_EVENT:
		return s.openPayload(body)
	}
	return nil
}

func (s *Stream) begin(g *replication.GTIDEvent, err error) error {
	if err != nil {
		return errMalformed
	}
	s.event.Kind, s.event.ID = Begin, gtid.ID{Server: uuid.UUID(g.SID), Tag: g.Tag, Number: g.GNO}
	s.event.Time = time.UnixMicro(int64(g.ImmediateCommitTimestamp)).UTC()
	return nil
}

const (
	errPartialJSON = source.Unsupported("an update was logged as a difference of JSON documents; binlog_row_value_options must be empty in every session")
	errPartialRow  = source.Unsupported("a change was logged without all its columns; binlog_row_image must be FULL in every session")
)

func (s *Stream) rows(change column.Change, body []byte) error {
	e := &s.event
	e.Kind, e.Change, e.Flaw, e.Table = Rows, change, nil, s.tables[tableID(body)]
	if e.Table == nil {
		return errMalformed
	}
	body = body[8+le.Uint16(body[8:]):] // past the id, the flags and the extra data
	count, _, n := mysql.LengthEncodedInt(body)
	body = body[n:]
	bitmaps := 1
	if change == column.Update {
		bitmaps = 2
	}
	for range bitmaps {
		for bits := int(count); bits > 0; bits, body = bits-8, body[1:] {
			if want := byte(1<<min(bits, 8) - 1); body[0]&want != want {
				e.Flaw = errPartialRow
			}
		}
	}
	e.Images = body
	return nil
}

// statement decodes a query event whose fixed part has so many extra bytes.
func (s *Stream) statement(body []byte, extra int) error {
	e := &s.event
	status := body[13+extra:][:le.Uint16(body[11:])]
	database := body[13+extra+len(status):][:body[8]]
	sql := body[13+extra+len(status)+len(database)+1:]
	if e.Kind = Statement; string(sql) == "BEGIN" {
		e.SQL = "BEGIN"
		return nil
	}
	e.Session = ddl.Session{Database: string(database)}
	const flags, sqlMode, autoIncrement, charsets, catalog = 0, 1, 3, 4, 6 // the server writes these first
	for len(status) > 0 {
		switch status[0] {
		case flags, autoIncrement:
			status = status[5:]
		case catalog:
			status = status[2+int(status[1]):]
		case sqlMode:
			e.Session.NoBackslashEscapes, status = le.Uint64(status[1:])&(1<<20) != 0, status[9:]
		case charsets:
			_, convert, err := s.charset(uint64(le.Uint16(status[1:])))
			if err != nil {
				return err
			}
			if status = nil; convert != nil {
				sql = convert(nil, sql)
			}
		default:
			status = nil
		}
	}
	e.SQL = string(sql)
	return nil
}

func (s *Stream) charset(collation uint64) (name string, convert column.Charset, err error) {
	if name, err = s.server.CharsetOf(s.ctx, collation); err == nil {
		convert, err = s.server.Charset(s.ctx, name)
	}
	return name, convert, err
}

// openPayload begins a compressed transaction, which is unpacked an event at a time.
func (s *Stream) openPayload(body []byte) (err error) {
	for body[0] != replication.OTW_PAYLOAD_HEADER_END_MARK {
		body = body[2+int(body[1]):]
	}
	if s.payload == nil {
		if s.payload, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)); err != nil {
			return err
		}
	}
	s.inPayload = true
	return s.payload.Reset(bytes.NewReader(body[1:]))
}

func (s *Stream) readInner() ([]byte, error) {
	const header, maxEvent = replication.EventHeaderSize, 1 << 30
	s.inner = slices.Grow(s.inner[:0], header)[:header]
	_, err := io.ReadFull(s.payload, s.inner)
	if errors.Is(err, io.EOF) {
		s.inPayload, s.inner = false, nil
		return nil, nil
	}
	size := int(le.Uint32(s.inner[9:]))
	if err == nil && size <= maxEvent {
		s.inner = slices.Grow(s.inner, size)[:size]
		if _, err = io.ReadFull(s.payload, s.inner[header:]); err == nil {
			return s.inner[:size:size], nil
		}
	}
	return nil, fmt.Errorf("unpacking a compressed transaction: %w", errors.Join(errMalformed, err))
}
