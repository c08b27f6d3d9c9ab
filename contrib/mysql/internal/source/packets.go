package source

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/gtid"
)

const packetBuffer = 256 << 10

// packets reads a long reply in place, where the client library would copy and
// allocate for each row. It may take over the socket whenever the library has
// read its last reply to the end.
type packets struct {
	socket  net.Conn
	timeout time.Duration
	buffer  []byte
	unread  []byte
}

// take returns the next n bytes, which are valid until the next call.
func (p *packets) take(n int) ([]byte, error) {
	if len(p.unread) < n {
		if size := max(n, packetBuffer); size > len(p.buffer) || len(p.buffer) > 4*size {
			p.buffer = make([]byte, size)
		}
		have := copy(p.buffer, p.unread)
		for have < n {
			if err := p.socket.SetReadDeadline(time.Now().Add(p.timeout)); err != nil {
				return nil, err
			}
			got, err := p.socket.Read(p.buffer[have:])
			if have += got; err != nil && have < n {
				return nil, fmt.Errorf("the connection was lost: %w", err)
			}
		}
		p.unread = p.buffer[:have]
	}
	taken := p.unread[:n:n]
	p.unread = p.unread[n:]
	return taken, nil
}

// next returns a packet that is not empty, valid until the next call.
func (c *Conn) next() ([]byte, error) {
	var joined []byte
	for {
		header, err := c.packets.take(4)
		if err != nil {
			return nil, err
		}
		packet, err := c.packets.take(int(binary.LittleEndian.Uint32(header)) & mysql.MaxPayloadLen)
		if err != nil {
			return nil, err
		}
		last := len(packet) < mysql.MaxPayloadLen
		if !last || joined != nil {
			joined = append(joined, packet...)
			packet = joined
		}
		switch {
		case !last:
		case len(packet) == 0:
			return nil, mysql.ErrMalformPacket
		case packet[0] == mysql.ERR_HEADER:
			return nil, plain(c.client.HandleErrorPacket(append([]byte(nil), packet...)))
		default:
			return packet, nil
		}
	}
}

func (c *Conn) send(command byte, body []byte) error {
	c.client.ResetSequence()
	return c.client.WritePacket(append([]byte{4: command}, body...))
}

// Select streams a query's rows into b, and calls each after every one.
func (c *Conn) Select(sql string, b *column.Builder, each func(bytes int) error) error {
	statement, err := c.client.Prepare(sql)
	if err != nil {
		return plain(err)
	}
	const noCursor, once = 0, 1
	request := append(binary.LittleEndian.AppendUint32(nil, statement.ID), noCursor, once, 0, 0, 0)
	if err := c.send(mysql.COM_STMT_EXECUTE, request); err != nil {
		return err
	}
	for skip := 1 + statement.Columns; ; skip-- { // their number and their descriptions come first
		packet, err := c.next()
		switch {
		case err != nil:
			return err
		case skip > 0:
			continue
		case packet[0] == mysql.EOF_HEADER:
			return statement.Close()
		}
		if err := b.AppendResult(packet); err != nil {
			return err
		}
		if err := each(len(packet)); err != nil {
			return err
		}
	}
}

// RequestBinlog asks for every transaction that is not in have. From then on
// the connection serves only NextEvent.
func (c *Conn) RequestBinlog(have gtid.Set, replica uuid.UUID, heartbeat, timeout time.Duration) error {
	// The server ends an earlier stream to the same replica. It knows the older names before 8.0.26.
	_, err := c.Query(fmt.Sprintf(`SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE',
		@source_heartbeat_period = %[1]d, @master_heartbeat_period = %[1]d, @replica_uuid = '%[2]s', @slave_uuid = '%[2]s'`,
		heartbeat.Nanoseconds(), replica))
	if err != nil {
		return err
	}
	c.packets.timeout = timeout
	const flags, fileNameLength, offset = 0, 0, 4
	le, set := binary.LittleEndian, have.Encode()
	request := le.AppendUint32(le.AppendUint16(nil, flags), 1<<31|rand.Uint32())
	request = le.AppendUint64(le.AppendUint32(request, fileNameLength), offset)
	return c.send(mysql.COM_BINLOG_DUMP_GTID, append(le.AppendUint32(request, uint32(len(set))), set...))
}

// NextEvent returns the binlog's next event, which is valid until the next call.
func (c *Conn) NextEvent() ([]byte, error) {
	packet, err := c.next()
	if err != nil {
		return nil, err
	}
	if packet[0] != mysql.OK_HEADER {
		return nil, fmt.Errorf("the server ended the binlog stream")
	}
	return packet[1:], nil
}
