// Package mysqltest runs MySQL servers on loopback, for tests and the benchmark.
package mysqltest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
)

// The account that a mirror uses. It has only the documented privileges.
const (
	User     = "tarn"
	Password = "s3cret-Pa55word"
)

// Server is a running mysqld, whose root has no password.
type Server struct {
	Address string
	process *exec.Cmd
	ended   chan struct{}
	args    []string
	log     string
}

var mirrorable = []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--binlog-row-metadata=FULL"}

func baseArgs(dir string) []string {
	args := []string{
		"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--log-error=" + filepath.Join(dir, "error.log"),
		"--innodb-flush-method=nosync", "--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0", "--innodb-doublewrite=OFF",
		"--innodb-redo-log-capacity=32M", "--innodb-use-native-aio=OFF", "--performance-schema=OFF",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return args
}

// Initialize makes a data folder in dir for Start to copy.
func Initialize(dir string) error {
	if _, err := exec.LookPath("mysqld"); err != nil {
		return fmt.Errorf("MySQL 8.4 is needed, and .ci-test installs it: %w", err)
	}
	if output, err := exec.Command("mysqld", append(baseArgs(dir), "--initialize-insecure")...).CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(dir, "error.log"))
		return fmt.Errorf("initializing MySQL: %w\n%s%s", err, output, log)
	}
	return os.Remove(filepath.Join(dir, "data", "auto.cnf")) // so that each copy gets a UUID of its own
}

// Start runs a server in dir, on a copy of what Initialize made in template.
func Start(template, dir string, options ...string) (*Server, error) {
	if err := os.CopyFS(filepath.Join(dir, "data"), os.DirFS(filepath.Join(template, "data"))); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	listener.Close()
	s := &Server{Address: listener.Addr().String(), log: filepath.Join(dir, "error.log")}
	s.args = append(baseArgs(dir), "--bind-address=127.0.0.1", "--port="+s.Port(), "--socket=mysql.sock", "--mysqlx=OFF")
	s.args = append(append(s.args, mirrorable...), options...)
	if err := s.launch(); err != nil {
		return nil, err
	}
	err = s.Exec(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", User, Password), "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+User)
	if err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// CPU returns the processor time that the server has used, where the system tells.
func (s *Server) CPU() time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.process.Process.Pid))
	var user, system time.Duration
	if fields := strings.Fields(string(stat)); len(fields) > 14 {
		_, _ = fmt.Sscan(fields[13]+" "+fields[14], &user, &system)
	}
	return (user + system) * 10 * time.Millisecond
}

// Port returns the server's port.
func (s *Server) Port() string {
	_, port, _ := net.SplitHostPort(s.Address)
	return port
}

func (s *Server) launch() error {
	process, ended := exec.Command("mysqld", s.args...), make(chan struct{})
	endWithParent(process)
	if err := process.Start(); err != nil {
		return err
	}
	s.process, s.ended = process, ended
	go func() {
		_ = process.Wait() // it is killed
		close(ended)
	}()
	for deadline := time.After(3 * time.Minute); s.Exec() != nil; {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-ended:
		case <-deadline:
			s.Stop()
		}
		log, _ := os.ReadFile(s.log)
		return fmt.Errorf("MySQL did not start:\n%s", log)
	}
	return nil
}

// Stop kills the server.
func (s *Server) Stop() {
	_ = s.process.Process.Kill() // it may have ended
	<-s.ended
}

// Restart shuts the server down and starts it again.
func (s *Server) Restart() error {
	if err := s.Exec("SHUTDOWN"); err != nil {
		return err
	}
	<-s.ended
	return s.launch()
}

// Root returns the endpoint of the root account.
func (s *Server) Root() source.Endpoint {
	return source.Endpoint{Address: s.Address, User: "root", Password: func() (string, error) { return "", nil }}
}

// Connect opens a session as root.
func (s *Server) Connect() (*source.Conn, error) {
	c, err := source.Dial(context.Background(), s.Root())
	if err != nil {
		return nil, err
	}
	return c, Run(c, "SET lock_wait_timeout = DEFAULT")
}

// Exec runs statements in one session as root.
func (s *Server) Exec(statements ...string) error {
	c, err := s.Connect()
	if err != nil {
		return err
	}
	defer c.Close()
	return Run(c, statements...)
}

// Run runs statements until one fails.
func Run(c *source.Conn, statements ...string) error {
	for _, sql := range statements {
		if _, err := c.Query(sql); err != nil {
			return fmt.Errorf("%.200s: %w", sql, err)
		}
	}
	return nil
}
