package mysqltest

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Proxy stands between a mirror and a Server, to watch and to drop its connections.
type Proxy struct {
	Address string
	// BinlogRequests counts the binlog streams asked for.
	BinlogRequests atomic.Int64

	listener net.Listener
	mu       sync.Mutex
	sockets  []net.Conn
	requests bytes.Buffer
}

// NewProxy listens on loopback.
func NewProxy(s *Server) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), listener: listener}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, s.Address)
		}
	}()
	return p, nil
}

func (p *Proxy) serve(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	p.mu.Lock()
	p.sockets = append(p.sockets, client, server)
	p.mu.Unlock()
	go func() {
		_, _ = io.Copy(client, server) // either side may drop
		client.Close()
	}()
	_, _ = io.Copy(server, io.TeeReader(client, recorder{p}))
}

type recorder struct{ *Proxy }

func (r recorder) Write(request []byte) (int, error) {
	if len(request) > 4 && request[3] == 0 && request[4] == mysql.COM_BINLOG_DUMP_GTID {
		r.BinlogRequests.Add(1)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests.Write(request)
}

// Requests returns all that clients have sent.
func (p *Proxy) Requests() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests.String()
}

// Drop closes every connection.
func (p *Proxy) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, socket := range p.sockets {
		socket.Close()
	}
	p.sockets = nil
}

// Close stops the proxy.
func (p *Proxy) Close() {
	p.listener.Close()
	p.Drop()
}
