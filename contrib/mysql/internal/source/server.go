package source

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql/internal/column"
	"github.com/tarn-table/tarn/contrib/mysql/internal/gtid"
)

// Server is a MySQL server and the idle connections to it. It is safe for concurrent use.
type Server struct {
	Endpoint Endpoint
	short    chan struct{} // a token for each short query in progress

	mu         sync.Mutex
	idle       []*Conn
	collations map[uint64]string // id to character set
	charsets   map[string]column.Charset
}

const maxShortQueries = 2

// NewServer returns a Server, which connects when it is first used.
func NewServer(e Endpoint) *Server {
	return &Server{Endpoint: e, short: make(chan struct{}, maxShortQueries), charsets: map[string]column.Charset{}}
}

// Close closes the idle connections.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.idle {
		_ = c.client.Quit() // only spares the server a line in its log
		c.Close()
	}
	s.idle = nil
}

// With lends a connection to use. The caller limits how many it has at once.
func (s *Server) With(ctx context.Context, use func(*Conn) error) error {
	c, err := s.borrow(ctx)
	if err != nil {
		return err
	}
	keep := context.AfterFunc(ctx, c.Close)
	err = use(c)
	if !keep() {
		return context.Cause(ctx)
	}
	if err != nil {
		c.Close()
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle = append(s.idle, c)
	return nil
}

func (s *Server) borrow(ctx context.Context) (*Conn, error) {
	for ctx.Err() == nil {
		s.mu.Lock()
		n := len(s.idle)
		if n == 0 {
			s.mu.Unlock()
			return Dial(ctx, s.Endpoint)
		}
		c := s.idle[n-1]
		s.idle = s.idle[:n-1]
		s.mu.Unlock()
		// A connection may have been dropped, even silently, while it was idle.
		limited, cancel := context.WithTimeout(ctx, dialTimeout)
		keep := context.AfterFunc(limited, c.Close)
		alive := c.client.Ping() == nil && keep()
		cancel()
		if alive {
			return c, nil
		}
	}
	return nil, context.Cause(ctx)
}

// briefly is With for short queries, of which only a few run at once.
func (s *Server) briefly(ctx context.Context, use func(*Conn) error) error {
	select {
	case s.short <- struct{}{}:
		defer func() { <-s.short }()
		return s.With(ctx, use)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Query runs a short statement as Conn.Query does.
func (s *Server) Query(ctx context.Context, sql string) (rows [][]string, err error) {
	err = s.briefly(ctx, func(c *Conn) error {
		rows, err = c.Query(sql)
		return err
	})
	return rows, err
}

// Head is where a server's binlog ends.
type Head struct {
	// Time is the server's clock. Whatever it had acknowledged by then is in Visible.
	Time time.Time
	// Visible transactions are seen by every later read.
	Visible gtid.Set
	// Logged adds those being committed: no earlier read has seen any other.
	Logged gtid.Set
	// Purged transactions are no longer in the binlog.
	Purged gtid.Set
}

var owner = regexp.MustCompile(`#\d+`)

// Head asks where the binlog ends.
func (s *Server) Head(ctx context.Context) (h Head, err error) {
	err = s.briefly(ctx, func(c *Conn) error {
		// A transaction passes from owned to executed, so this order misses none.
		first, err := c.row("SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED), @@GLOBAL.gtid_owned")
		if err != nil {
			return err
		}
		second, err := c.row("SELECT @@GLOBAL.gtid_executed, @@GLOBAL.gtid_purged")
		if err != nil {
			return err
		}
		var sets [3]gtid.Set
		for i, text := range []string{owner.ReplaceAllString(first[1], ""), second[0], second[1]} {
			if sets[i], err = gtid.Parse(strings.ReplaceAll(text, "\n", "")); err != nil {
				return err
			}
		}
		h = Head{Time: time.UnixMicro(number(first[0])).UTC(), Visible: sets[1], Logged: sets[1].Union(sets[0]), Purged: sets[2]}
		return nil
	})
	return h, err
}

// AwaitVisible returns once reads see all of a set. The binlog sends a
// transaction before the storage engine commits it.
func (s *Server) AwaitVisible(ctx context.Context, set gtid.Set) error {
	rows, err := s.Query(ctx, fmt.Sprintf("SELECT WAIT_FOR_EXECUTED_GTID_SET(%s, 10)", quoteText(set.String())))
	if err == nil && rows[0][0] != "0" {
		err = fmt.Errorf("the server has not yet committed all of %s", set)
	}
	return err
}

// number reads an integer that the server printed; null counts as 0.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}
