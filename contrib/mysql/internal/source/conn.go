// Package source talks to a MySQL server: its settings, its catalog, its tables
// in chunks, and the request for its binlog.
package source

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	dialTimeout = 15 * time.Second
	// queryTimeout bounds the silence of a server that has vanished without closing the connection.
	queryTimeout = 5 * time.Minute
)

// Endpoint says how to reach a server.
type Endpoint struct {
	Address, User string
	// Password is called for each connection, so that a secret can be rotated.
	Password func() (string, error)
	TLS      *tls.Config
}

// Conn is a connection. After any error it must be closed.
type Conn struct {
	client  *client.Conn
	packets packets
}

// session makes values arrive as they are stored, and reads take no row locks.
const session = `SET character_set_client = utf8mb4, character_set_connection = utf8mb4, character_set_results = binary,
	time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1, transaction_isolation = 'READ-COMMITTED',
	max_execution_time = 0, sql_select_limit = DEFAULT, net_write_timeout = 600, lock_wait_timeout = 5, sql_quote_show_create = 1`

// Dial opens a connection.
func Dial(ctx context.Context, e Endpoint) (*Conn, error) {
	password, err := e.Password()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	keep := func() bool { return false }
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			keep = context.AfterFunc(ctx, func() { socket.Close() })
		}
		return socket, err
	}
	opened, err := client.ConnectWithDialer(ctx, "", e.Address, e.User, password, "", dial, func(c *client.Conn) error {
		c.SetTLSConfig(e.TLS)
		c.ReadTimeout, c.WriteTimeout = queryTimeout, queryTimeout
		c.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES)
		return nil
	})
	if err == nil {
		_, err = opened.Execute(session)
	}
	if err == nil && !keep() {
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to %s as %s: %w", e.Address, e.User, plain(err))
	}
	return &Conn{client: opened, packets: packets{socket: opened.Conn.Conn, timeout: queryTimeout}}, nil
}

// Close closes the connection. It may be called while another call waits.
func (c *Conn) Close() { c.packets.socket.Close() }

// plain strips the client library's wrapping from an error that the server sent.
func plain(err error) error {
	if sent, ok := errors.AsType[*mysql.MyError](err); ok {
		return sent
	}
	return err
}

// Code returns the number of an error that the server sent, or else 0.
func Code(err error) uint16 {
	if sent, ok := errors.AsType[*mysql.MyError](err); ok {
		return sent.Code
	}
	return 0
}

// Query runs a statement and returns its rows as text, with "" for null.
func (c *Conn) Query(sql string) ([][]string, error) {
	result, err := c.client.Execute(sql)
	if err != nil {
		return nil, plain(err)
	}
	defer result.Close()
	if !result.HasResultset() {
		return nil, nil
	}
	rows := make([][]string, len(result.RowDatas))
	for i, data := range result.RowDatas {
		for len(data) > 0 {
			value, _, n, err := mysql.LengthEncodedString(data)
			if err != nil {
				return nil, err
			}
			rows[i], data = append(rows[i], string(value)), data[n:]
		}
	}
	return rows, nil
}

// row runs a statement that returns one row.
func (c *Conn) row(sql string) ([]string, error) {
	rows, err := c.Query(sql)
	if err == nil && len(rows) == 0 {
		err = errors.New("the server returned no row")
	}
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// QuoteName quotes an identifier.
func QuoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteText(text string) string { return "'" + mysql.Escape(text) + "'" }
