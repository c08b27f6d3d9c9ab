package mysql

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
)

// server is a source, with the limits that all its tables share.
type server struct {
	*source.Server
	config      *Source
	chunkSlots  chan struct{}
	snapshotRow *rate.Limiter
	binlogByte  *rate.Limiter

	// streaming says that the binlog is arriving, and trouble why it is not.
	streaming atomic.Bool
	trouble   atomic.Pointer[error]
	// awaited is the head that a Sync waits for.
	awaited atomic.Pointer[source.Head]
	// delivered is the reader's last parcel, without its steps.
	delivered atomic.Pointer[parcel]
}

func newServer(c *Source) (*server, error) {
	endpoint := source.Endpoint{Address: c.Address, User: c.User, Password: c.password}
	local, host := strings.Contains(c.Address, "/"), ""
	if !local {
		var err error
		if host, _, err = net.SplitHostPort(c.Address); err != nil {
			host = strings.Trim(c.Address, "[]")
			endpoint.Address = net.JoinHostPort(host, "3306")
		}
		local = host == "localhost" || net.ParseIP(host).IsLoopback()
	}
	if c.TLS != "off" && (c.TLS != "" || c.CAFile != "" || !local) {
		endpoint.TLS = &tls.Config{ServerName: host, InsecureSkipVerify: c.TLS == "unverified"}
	}
	if c.CAFile != "" && endpoint.TLS != nil {
		certificates, err := os.ReadFile(c.CAFile)
		if endpoint.TLS.RootCAs = x509.NewCertPool(); err == nil && !endpoint.TLS.RootCAs.AppendCertsFromPEM(certificates) {
			err = fmt.Errorf("%s holds no certificate", c.CAFile)
		}
		if err != nil {
			return nil, fmt.Errorf("source %s: %w", c.Name, err)
		}
	}
	return &server{
		Server: source.NewServer(endpoint), config: c, chunkSlots: make(chan struct{}, c.Connections),
		snapshotRow: newLimiter(c.SnapshotRowsPerSecond), binlogByte: newLimiter(int64(c.BinlogBytesPerSecond)),
	}, nil
}

// newLimiter allows bursts of a tenth of a second. It returns nil for no limit.
func newLimiter(perSecond int64) *rate.Limiter {
	if perSecond == 0 {
		return nil
	}
	return rate.NewLimiter(rate.Limit(perSecond), int(max(perSecond/10, 1)))
}

// password does not name the variable or file in an error, in case the password itself was put there.
func (s *Source) password() (string, error) {
	switch {
	case s.PasswordEnv != "":
		password, ok := os.LookupEnv(s.PasswordEnv)
		if !ok {
			return "", fmt.Errorf("the environment variable that password_env names is not set")
		}
		return password, nil
	case s.PasswordFile != "":
		password, err := os.ReadFile(s.PasswordFile)
		if failed, ok := err.(*os.PathError); ok { //nolint:errorlint // ReadFile does not wrap it
			return "", fmt.Errorf("reading password_file: %w", failed.Err)
		}
		return strings.TrimRight(string(password), "\r\n"), err
	}
	return "", nil
}

// progressPrefix begins the name under which a table stores a server's progress.
const progressPrefix = "mysql:"

func (s *server) progressName() string { return progressPrefix + s.config.Name }
