// Command bench measures tarn-mysql against a MySQL server that it starts: the
// snapshot against mysqldump, and catching up against the server's own pace.
//
//	PATH=$(./.ci-test path):$PATH go run ./bench -rows 5000000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/tarn-table/tarn/contrib/mysql"
	"github.com/tarn-table/tarn/contrib/mysql/internal/mysqltest"
)

var (
	rows    = flag.Int("rows", 5_000_000, "rows in the table")
	memory  = flag.String("memory", "1GiB", "the mirror's budget")
	profile = flag.String("profile", "", "a folder for the mirror's CPU profiles")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type bench struct {
	dir    string
	server *mysqltest.Server
	budget mysql.Bytes
	missed error
}

func run() (err error) {
	var b bench
	if err := b.budget.UnmarshalText([]byte(*memory)); err != nil || *rows < 10*batchRows {
		return errors.Join(err, fmt.Errorf("-memory must be a size, and -rows at least %d", 10*batchRows))
	}
	if b.dir, err = os.MkdirTemp("", "tarn-mysql-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	if output, err := exec.Command("go", "build", "-o", b.dir, "github.com/tarn-table/tarn/contrib/mysql/cmd/tarn-mysql").CombinedOutput(); err != nil {
		return fmt.Errorf("building the command: %w\n%s", err, output)
	}
	if err := mysqltest.Initialize(b.dir); err != nil {
		return err
	}
	// The server syncs nothing and has the table in memory, which is the hard case for both ratios.
	b.server, err = mysqltest.Start(b.dir, filepath.Join(b.dir, "server"), "--innodb-buffer-pool-size=4G", "--innodb-redo-log-capacity=2G")
	if err != nil {
		return err
	}
	defer b.server.Stop()
	config := fmt.Sprintf("lake = 'lake'\nmemory = %d\n[[source]]\naddress = %q\nuser = 'root'\ntables = ['bench.waybills']\n", b.budget, b.server.Address)
	if err := errors.Join(os.WriteFile(filepath.Join(b.dir, "mirror.toml"), []byte(config), 0o600), b.fill()); err != nil {
		return err
	}
	fmt.Printf("%d rows, a budget of %s; CPU includes the server's\n%-20s %8s %8s %6s %10s %10s %6s %9s\n",
		*rows, *memory, "", "MySQL", "mirror", "ratio", "MySQL CPU", "mirror CPU", "ratio", "peak RSS")
	if err := b.snapshot(); err != nil {
		return err
	}
	for _, w := range workloads {
		start, cpu := time.Now(), b.server.CPU()
		if err := w.run(&b); err != nil {
			return err
		}
		if err := b.mirror(w.name, cost{wall: time.Since(start), cpu: b.server.CPU() - cpu}, 0.5); err != nil {
			return err
		}
	}
	return errors.Join(b.verify(context.Background()), b.missed)
}

func (b *bench) snapshot() error {
	dump, err := b.measure("mysqldump", "--no-defaults", "--host=127.0.0.1", "--port="+b.server.Port(), "--user=root", "--ssl-mode=DISABLED",
		"--single-transaction", "--set-gtid-purged=OFF", "--result-file="+filepath.Join(b.dir, "dump.sql"), "bench", "waybills")
	if err != nil {
		return err
	}
	return errors.Join(os.Remove(filepath.Join(b.dir, "dump.sql")), b.mirror("snapshot", dump, 1.5))
}

// mirror runs the whole command, from its checks to its exit, and compares its time with MySQL's.
func (b *bench) mirror(name string, baseline cost, target float64) error {
	args := []string{"run", "--once", filepath.Join(b.dir, "mirror.toml")}
	if *profile != "" {
		args = append(args, "--cpu-profile", filepath.Join(*profile, name+".prof"))
	}
	got, err := b.measure(filepath.Join(b.dir, "tarn-mysql"), args...)
	if err != nil {
		return err
	}
	ratio := got.wall.Seconds() / baseline.wall.Seconds()
	fmt.Printf("%-20s %7.2fs %7.2fs %6.2f %9.2fs %9.2fs %6.2f %5d MiB\n", name, baseline.wall.Seconds(), got.wall.Seconds(), ratio,
		baseline.cpu.Seconds(), got.cpu.Seconds(), got.cpu.Seconds()/baseline.cpu.Seconds(), got.peak>>20)
	if ratio > target || got.peak > int64(b.budget) {
		b.missed = errors.Join(b.missed, fmt.Errorf("%s misses its target: a ratio of %.1f, within the budget", name, target))
	}
	return nil
}

type cost struct {
	wall, cpu time.Duration
	peak      int64
}

func (b *bench) measure(program string, args ...string) (cost, error) {
	command, start, cpu := exec.Command(program, args...), time.Now(), b.server.CPU()
	if output, err := command.CombinedOutput(); err != nil {
		return cost{}, fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	state := command.ProcessState
	return cost{time.Since(start), state.UserTime() + state.SystemTime() + b.server.CPU() - cpu, peakMemory(state)}, nil
}
