package mysql

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/tarn-table/tarn/contrib/mysql/internal/binlog"
	"github.com/tarn-table/tarn/contrib/mysql/internal/ddl"
	"github.com/tarn-table/tarn/contrib/mysql/internal/source"
)

// Severity is how much a Finding prevents.
type Severity string

// The severities.
const (
	Warning Severity = "warning"
	Refused Severity = "refused" // one table cannot be mirrored
	Fatal   Severity = "fatal"   // the mirror cannot start
)

// Finding is something wrong with a source, and how to put it right.
type Finding struct {
	Severity Severity
	// Source and Table say where, if it concerns only one.
	Source, Table string
	Problem, Fix  string
}

func (f Finding) String() string {
	parts := slices.DeleteFunc([]string{f.Source, f.Table, f.Problem}, func(s string) bool { return s == "" })
	if f.Fix == "" {
		return strings.Join(parts, ": ")
	}
	return strings.Join(parts, ": ") + ". To fix: " + f.Fix
}

// CheckError carries the fatal findings that kept a mirror from starting.
type CheckError struct{ Findings []Finding }

func (e *CheckError) Error() string {
	lines := []string{"the sources are not ready:"}
	for _, f := range e.Findings {
		lines = append(lines, f.String())
	}
	return strings.Join(lines, "\n  ")
}

// Check examines the sources' settings, privileges and tables, and changes nothing.
func Check(ctx context.Context, config *Config) ([]Finding, error) {
	config, servers, err := connect(config)
	if err != nil {
		return nil, err
	}
	defer closeServers(servers)
	_, findings := inspect(ctx, config, servers)
	return findings, ctx.Err()
}

// inspection is what the check learned of one server.
type inspection struct {
	*server
	findings  []Finding
	variables map[string]string
	account   string
	// head is from before the tables were listed, so that the binlog shows any other.
	head      source.Head
	selected  []ddl.Table
	described map[ddl.Table]*source.Table
}

func inspect(ctx context.Context, config *Config, servers []*server) (all []*inspection, findings []Finding) {
	var group errgroup.Group
	for _, s := range servers {
		in := &inspection{server: s, described: map[ddl.Table]*source.Table{}}
		all = append(all, in)
		group.Go(func() error {
			if err := in.run(ctx, config); err != nil {
				in.report(Fatal, "", err.Error(), connectionFix(err))
			}
			return nil
		})
	}
	_ = group.Wait() // failures are findings
	for i, in := range all {
		in.compare(config, all[:i])
		findings = append(findings, in.findings...)
	}
	if !slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Fatal }) {
		findings = append(findings, unusedPatterns(config, all)...)
	}
	return all, findings
}

func connectionFix(err error) string {
	if source.Code(err) == mysql.ER_ACCESS_DENIED_ERROR {
		return "check user, and the password in password_env or password_file"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return `name the server's authority in ca_file, or set tls = "unverified"`
	}
	return ""
}

func (in *inspection) report(severity Severity, table, problem, fix string) {
	in.findings = append(in.findings, Finding{severity, in.config.Name, table, problem, fix})
}

func (in *inspection) run(ctx context.Context, config *Config) error {
	if err := in.checkSettings(ctx); err != nil {
		return err
	}
	if !strings.HasPrefix(in.variables["version"], "8.") && !strings.HasPrefix(in.variables["version"], "9.") {
		in.findings = nil
		return fmt.Errorf("the server is version %s, and MySQL 8.0 or later is required", in.variables["version"])
	}
	var err error
	if in.head, err = in.Head(ctx); err != nil {
		return err
	}
	tables, err := in.Tables(ctx)
	if err != nil {
		return err
	}
	in.selected = slices.DeleteFunc(tables, func(t ddl.Table) bool { return !in.config.selects(t) })
	for _, pattern := range in.config.Tables {
		if !slices.ContainsFunc(in.selected, func(t ddl.Table) bool { return matches([]string{pattern}, t.Database, t.Name) }) {
			severity := Warning
			if len(in.selected) == 0 {
				severity = Fatal
			}
			in.report(severity, "", fmt.Sprintf("%q matches no table that %s can see", pattern, in.account),
				"correct the pattern, or GRANT SELECT on its tables")
		}
	}
	if err := in.checkBinlog(ctx); err != nil {
		return err
	}
	for _, name := range in.selected {
		if err := in.checkTable(ctx, config, name); err != nil {
			return err
		}
	}
	return nil
}

var requiredSettings = []struct{ name, want, fix string }{
	{"log_bin", "ON", "remove skip-log-bin from the server's options and restart it"},
	{"binlog_format", "ROW", "SET PERSIST binlog_format = 'ROW'; then reconnect the applications"},
	{"binlog_row_image", "FULL", "SET PERSIST binlog_row_image = 'FULL'; then reconnect the applications"},
	{"binlog_row_metadata", "FULL", "SET PERSIST binlog_row_metadata = 'FULL';"},
	{"binlog_row_value_options", "", "SET PERSIST binlog_row_value_options = ''; then reconnect the applications"},
	{"gtid_mode", "ON", "SET PERSIST enforce_gtid_consistency = ON; SET GLOBAL gtid_mode = OFF_PERMISSIVE; " +
		"SET GLOBAL gtid_mode = ON_PERMISSIVE; SET PERSIST gtid_mode = ON;"},
}

func (in *inspection) checkSettings(ctx context.Context) error {
	account, err := in.Query(ctx, "SELECT CURRENT_USER()")
	if err != nil {
		return err
	}
	at := strings.LastIndex(account[0][0], "@")
	in.account = fmt.Sprintf("'%s'@'%s'", account[0][0][:max(at, 0)], account[0][0][at+1:])
	rows, err := in.Query(ctx, "SHOW GLOBAL VARIABLES")
	if err != nil {
		return err
	}
	in.variables = map[string]string{}
	for _, row := range rows {
		in.variables[row[0]] = row[1]
	}
	for _, s := range requiredSettings {
		if have := in.variables[s.name]; have != s.want {
			in.report(Fatal, "", fmt.Sprintf("%s is %q and must be %q", s.name, have, s.want), s.fix)
		}
	}
	if in.variables["log_replica_updates"] == "OFF" {
		in.report(Warning, "", "log_replica_updates is off, so what this server replicates from another is not in its binlog",
			"if it is a replica, start it with log_replica_updates=ON")
	}
	if seconds, _ := strconv.Atoi(in.variables["binlog_expire_logs_seconds"]); seconds > 0 && seconds < 86400 {
		in.report(Warning, "", fmt.Sprintf("the binlog is kept for %s, and a longer outage needs a new snapshot", time.Duration(seconds)*time.Second),
			"SET PERSIST binlog_expire_logs_seconds = 604800;")
	}
	return nil
}

// checkBinlog tries what needs privileges, since roles hide them from SHOW GRANTS.
func (in *inspection) checkBinlog(ctx context.Context) error {
	grant := func(privilege string) {
		in.report(Fatal, "", in.account+" lacks the privilege "+privilege, fmt.Sprintf("GRANT %s ON *.* TO %s;", privilege, in.account))
	}
	status, err := in.Query(ctx, "SHOW BINARY LOG STATUS")
	if source.Code(err) == mysql.ER_PARSE_ERROR { // before 8.2
		status, err = in.Query(ctx, "SHOW MASTER STATUS")
	}
	if source.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		grant("REPLICATION CLIENT")
	} else if err != nil {
		return err
	}
	for _, row := range status {
		only, ignored := strings.Split(row[2], ","), strings.Split(row[3], ",")
		if i := slices.IndexFunc(in.selected, func(t ddl.Table) bool {
			return row[2] != "" && !slices.Contains(only, t.Database) || row[2] == "" && slices.Contains(ignored, t.Database)
		}); i >= 0 {
			in.report(Fatal, "", "the binlog leaves out the database "+in.selected[i].Database,
				"remove binlog-do-db and binlog-ignore-db from the server's options and restart it")
		}
	}
	stream, err := binlog.Open(ctx, in.Server, in.head.Visible, uuid.New())
	if err != nil {
		return err
	}
	defer stream.Close()
	if _, err = stream.Next(); source.Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		grant("REPLICATION SLAVE")
	} else if len(in.findings) == 0 { // otherwise they explain it
		return err
	}
	return nil
}

func (in *inspection) checkTable(ctx context.Context, config *Config, name ddl.Table) error {
	if merges := config.mergesOf(name); len(merges) > 1 {
		in.report(Fatal, name.String(), "it matches the merges "+strings.Join(merges, " and "), "make their patterns disjoint")
	}
	t, err := in.describe(ctx, name)
	switch _, unsupported := errors.AsType[source.Unsupported](err); {
	case source.IsDenied(err):
		in.report(Refused, name.String(), in.account+" may not read all of it", fmt.Sprintf("GRANT SELECT ON %s TO %s;", source.Quote(name), in.account))
		return nil
	case unsupported || source.IsMissing(err):
		in.report(Refused, name.String(), err.Error(), "")
		return nil
	case source.Code(err) == mysql.ER_LOCK_WAIT_TIMEOUT:
		in.report(Warning, name.String(), "it is locked, and was not checked", "")
		return nil
	case err != nil:
		return err
	}
	in.described[name] = t
	if t.Engine != "InnoDB" {
		in.report(Warning, name.String(), "its engine, "+t.Engine+", locks the table while a chunk is read", "ALTER TABLE "+source.Quote(name)+" ENGINE = InnoDB;")
	}
	var overlooked []string
	for _, c := range t.Columns {
		if config.Sensitive.overlooks(name, c) {
			overlooked = append(overlooked, c.Name)
		}
	}
	if overlooked != nil {
		in.report(Warning, name.String(), "these columns look sensitive and will be stored in the clear: "+strings.Join(overlooked, ", "),
			"list them under [sensitive], in encrypt, joinable or plain")
	}
	return nil
}

// describe reads a table's definition, and refuses one that the binlog cannot keep up to date.
func (s *server) describe(ctx context.Context, name ddl.Table) (*source.Table, error) {
	t, err := s.Describe(ctx, name)
	if err == nil && len(t.Cascades) > 0 && !s.config.AllowCascades {
		return nil, source.Unsupported(fmt.Sprintf("the foreign key %s changes its rows, and MySQL leaves such changes out of the binlog; "+
			"exclude the table, or set allow_cascades = true and accept that the mirror misses them", t.Cascades[0]))
	}
	return t, err
}

// compare looks for clashes with the servers before this one.
func (in *inspection) compare(config *Config, earlier []*inspection) {
	for _, other := range earlier {
		if id := in.variables["server_uuid"]; id != "" && id == other.variables["server_uuid"] {
			in.report(Fatal, "", "it is the same server as "+other.config.Name, "list all its tables in one source, so that its binlog is read once")
			continue
		}
		for _, name := range in.selected {
			if other.config.selects(name) && len(config.mergesOf(name)) == 0 && slices.Contains(other.selected, name) {
				in.report(Fatal, name.String(), "the source "+other.config.Name+" has a table of the same name",
					fmt.Sprintf("add %s = [%q] under [merge], or exclude one of them", escapeName(name.Name), name))
			}
		}
	}
}

// unusedPatterns finds the typing errors that would leave shards apart or a column in the clear.
func unusedPatterns(config *Config, all []*inspection) (findings []Finding) {
	report := func(pattern, what string, match func(*source.Table) bool) {
		for _, in := range all {
			for _, t := range in.described {
				if match(t) {
					return
				}
			}
		}
		findings = append(findings, Finding{Severity: Warning, Problem: fmt.Sprintf("the pattern %q under %s", pattern, what)})
	}
	for _, pattern := range slices.Concat(config.Sensitive.Encrypt, config.Sensitive.Joinable) {
		report(pattern, "[sensitive] matches no column", func(t *source.Table) bool {
			for _, c := range t.Columns {
				if matchesColumn([]string{pattern}, t.Name, c.Name) {
					return true
				}
			}
			return false
		})
	}
	for _, patterns := range config.Merge {
		for _, pattern := range patterns {
			report(pattern, "[merge] matches none of the sources' tables", func(t *source.Table) bool {
				return matches([]string{pattern}, t.Name.Database, t.Name.Name)
			})
		}
	}
	return findings
}
