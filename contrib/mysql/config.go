package mysql

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
)

// Config says what to mirror and where. Only Lake and Sources are required.
type Config struct {
	// Lake is the folder or gocloud URL under which the tables lie.
	Lake    string   `toml:"lake"`
	Sources []Source `toml:"source"`
	// Merge maps a table's name to the patterns of the shards that it holds.
	Merge     map[string][]string `toml:"merge"`
	Sensitive Sensitive           `toml:"sensitive"`

	// Memory is the budget of the whole mirror. The default is 1 GiB.
	Memory Bytes `toml:"memory"`
	// SpillDir takes what does not fit in memory. The default is the system's.
	SpillDir string `toml:"spill_dir"`
	// CommitInterval is how long changes gather for a commit. The default is a second.
	CommitInterval time.Duration `toml:"commit_interval"`
	// IdleInterval is how often an unchanged table's watermark advances. The default is 10 s.
	IdleInterval time.Duration `toml:"idle_interval"`
	// SnapshotInterval is the longest that a snapshot reads between commits. The default is 30 s.
	SnapshotInterval time.Duration `toml:"snapshot_interval"`
}

// Source is a MySQL server and the tables to take from it.
type Source struct {
	// Name identifies the server in the tables, whatever its address becomes.
	Name string `toml:"name"`
	// Address is a host, with a port if that is not 3306, or a socket's path.
	Address string `toml:"address"`
	User    string `toml:"user"`
	// PasswordEnv names an environment variable, or PasswordFile a file, with the password.
	PasswordEnv  string `toml:"password_env"`
	PasswordFile string `toml:"password_file"`
	// TLS is "verify", "unverified" or "off". The default is to verify any but a local server.
	TLS string `toml:"tls"`
	// CAFile holds the certificates to verify with, in place of the system's.
	CAFile string `toml:"ca_file"`

	// Tables and Exclude are patterns such as "shop.*" or "shop_[0-9]*.orders".
	Tables  []string `toml:"tables"`
	Exclude []string `toml:"exclude"`
	// AllowCascades accepts tables whose rows a foreign key changes, unseen by the binlog.
	AllowCascades bool `toml:"allow_cascades"`

	// Connections is how many chunks of a snapshot are read at once. The default is 4.
	Connections int `toml:"connections"`
	// ChunkRows is the size of a chunk. By default it follows the size of the rows.
	ChunkRows int64 `toml:"chunk_rows"`
	// SnapshotRowsPerSecond and BinlogBytesPerSecond limit the load on the server, if set.
	SnapshotRowsPerSecond int64 `toml:"snapshot_rows_per_second"`
	BinlogBytesPerSecond  Bytes `toml:"binlog_bytes_per_second"`
}

// Sensitive marks columns, by patterns such as "shop.users.email" or "*_ssn".
type Sensitive struct {
	// KeysFile is a file that Keys.Save wrote.
	KeysFile string `toml:"keys_file"`
	// Encrypt marks columns whose equal values must look different.
	Encrypt []string `toml:"encrypt"`
	// Joinable marks columns whose equal values must stay equal.
	Joinable []string `toml:"joinable"`
	// Plain names columns that only look sensitive, so that Check passes over them.
	Plain []string `toml:"plain"`
}

// Bytes is a size, written as a number or like "512MiB".
type Bytes int64

// UnmarshalText reads a size.
func (b *Bytes) UnmarshalText(text []byte) error {
	number := strings.TrimRight(string(text), "KMGiB")
	unit := map[string]float64{"": 1, "B": 1, "KB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}[string(text[len(number):])]
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if inRange := n >= 0 && n*unit < 1<<62; err != nil || unit == 0 || !inRange {
		return errors.New(`a size is written like "512MiB"`)
	}
	*b = Bytes(n * unit)
	return nil
}

// LoadConfig reads a TOML file. Paths in it are relative to the file.
func LoadConfig(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var c Config
	meta, err := toml.Decode(string(text), &c)
	if syntax, ok := errors.AsType[toml.ParseError](err); ok { // its message may quote a password
		return nil, fmt.Errorf("%s: line %d is not valid (the last setting read is %q)", path, syntax.Position.Line, syntax.LastKey)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		if strings.HasSuffix(unknown[0].String(), "password") {
			return nil, fmt.Errorf("%s: a password does not belong in this file; use password_env or password_file", path)
		}
		return nil, fmt.Errorf("%s: there is no setting %q", path, unknown[0])
	}
	paths := []*string{&c.Lake, &c.SpillDir, &c.Sensitive.KeysFile}
	for i := range c.Sources {
		paths = append(paths, &c.Sources[i].PasswordFile, &c.Sources[i].CAFile)
	}
	for _, p := range paths {
		if *p != "" && !filepath.IsAbs(*p) && !strings.Contains(*p, "://") {
			*p = filepath.Join(filepath.Dir(path), *p)
		}
	}
	complete, err := c.complete()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return complete, nil
}

const minMemory = 32 << 20

var plainName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// complete checks a Config and returns a copy with the defaults filled in.
func (c Config) complete() (*Config, error) {
	c.Memory = cmp.Or(c.Memory, 1<<30)
	c.CommitInterval = cmp.Or(c.CommitInterval, time.Second)
	c.IdleInterval = cmp.Or(c.IdleInterval, 10*time.Second)
	c.SnapshotInterval = cmp.Or(c.SnapshotInterval, 30*time.Second)
	switch {
	case c.Lake == "":
		return nil, errors.New("lake must say where the tables go")
	case len(c.Sources) == 0:
		return nil, errors.New("there is no [[source]]")
	case c.Memory < minMemory:
		return nil, errors.New("memory must be at least 32MiB")
	case min(c.CommitInterval, c.IdleInterval, c.SnapshotInterval) < time.Millisecond:
		return nil, errors.New(`an interval is written like "5s", and is at least a millisecond`)
	}
	c.Sources = append([]Source(nil), c.Sources...)
	names := map[string]bool{}
	for i := range c.Sources {
		s := &c.Sources[i]
		if len(c.Sources) == 1 {
			s.Name = cmp.Or(s.Name, "main")
		}
		s.Connections = cmp.Or(s.Connections, 4)
		if !plainName.MatchString(s.Name) || names[s.Name] {
			return nil, fmt.Errorf("source %d needs a name of its own, made of letters, digits, _ and -", i+1)
		}
		names[s.Name] = true
		if err := s.check(); err != nil {
			return nil, fmt.Errorf("source %s: %w", s.Name, err)
		}
	}
	for name, patterns := range c.Merge {
		if !plainName.MatchString(name) {
			return nil, fmt.Errorf("merge: the name %q may have only letters, digits, _ and -", name)
		}
		if err := checkPatterns(tablePattern, patterns); err != nil {
			return nil, fmt.Errorf("merge: %w", err)
		}
	}
	if err := checkPatterns(columnPattern, c.Sensitive.Encrypt, c.Sensitive.Joinable, c.Sensitive.Plain); err != nil {
		return nil, fmt.Errorf("sensitive: %w", err)
	}
	return &c, nil
}

func (s *Source) check() error {
	switch {
	case s.Address == "" || s.User == "":
		return errors.New("address and user are required")
	case strings.Contains(s.Address, "@") || strings.Contains(s.Address, "://"):
		return errors.New("address is a host and port, with no user or password")
	case s.PasswordEnv != "" && s.PasswordFile != "":
		return errors.New("give password_env or password_file, not both")
	case s.TLS != "" && s.TLS != "verify" && s.TLS != "unverified" && s.TLS != "off":
		return errors.New(`tls is "verify", "unverified" or "off"`)
	case len(s.Tables) == 0:
		return errors.New(`tables must list patterns, such as "shop.*"`)
	case s.Connections < 0 || s.ChunkRows < 0 || s.SnapshotRowsPerSecond < 0 || s.BinlogBytesPerSecond < 0:
		return errors.New("a limit cannot be negative")
	}
	return checkPatterns(tablePattern, s.Tables, s.Exclude)
}
