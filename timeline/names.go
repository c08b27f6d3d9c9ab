package timeline

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/tarn-table/tarn/internal/storage"
)

// The folders of a table. Bases and folds lie in DataFolder, under their
// partition's name.
const (
	DataFolder     = "data"
	SystemFolder   = "_tarn"
	LogFolder      = SystemFolder + "/logs"
	MetadataFolder = SystemFolder + "/metadata"
	stateFolder    = SystemFolder + "/state"
	commitFolder   = SystemFolder + "/timeline"
	hintPath       = SystemFolder + "/hint"
)

var (
	tableIDPattern = regexp.MustCompile(`^[0-9a-f]{8}$`)
	filePattern    = regexp.MustCompile(`^(\d{1,18})-([0-9a-f]{8})[0-9a-f]{16}-\d+\.([a-z]+\.)?(parquet|sst|checkpoint|manifest|probe)(\.[0-9a-f]+\.tmp)?$`)
	commitLeftover = regexp.MustCompile(`^` + commitFolder + `/(\d{20})\.commit\.[0-9a-f]+\.tmp$`)
	hintLeftover   = regexp.MustCompile(`^` + hintPath + `\.[0-9a-f]+\.tmp$`)
)

// Begun returns the snapshot that the writer of a file began from. It reports
// false for commits, and for any file that this table's writers did not make.
func Begun(tableID, name string) (int64, bool) {
	if hintLeftover.MatchString(name) {
		return 0, true // losing it costs its writer nothing
	}
	if m := commitLeftover.FindStringSubmatch(name); m != nil {
		n, err := strconv.ParseInt(m[1], 10, 64)
		return n, err == nil
	}
	m := filePattern.FindStringSubmatch(path.Base(name))
	folder := path.Dir(name)
	ours := folder == LogFolder || folder == MetadataFolder || folder == stateFolder
	if partition, ok := strings.CutPrefix(folder+"/", DataFolder+"/"); ok {
		// Every folder that we make under data is a level of partitioning.
		ours = strings.Count(partition, "/") <= strings.Count(partition, "=")
	}
	if m == nil || m[2] != tableID || !ours {
		return 0, false
	}
	n, err := strconv.ParseInt(m[1], 10, 64)
	return n, err == nil
}

// Namer names the files of one transaction, and remembers them so that those
// that were not committed can be removed. It is safe for concurrent use.
type Namer struct {
	begun  int64
	prefix string

	mu    sync.Mutex
	paths []string

	adopted map[string]bool
}

// NewNamer returns a Namer for a transaction that begins from a state.
func NewNamer(from *State, random uint64) *Namer {
	return &Namer{begun: from.Number, prefix: fmt.Sprintf("%d-%s%016x", from.Number, from.Config.TableID, random)}
}

// Begun returns the snapshot that the transaction began from.
func (n *Namer) Begun() int64 { return n.begun }

// Path returns an unused path in a folder. Kind is its extension.
func (n *Namer) Path(folder, kind string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	name := fmt.Sprintf("%s/%s-%d.%s", folder, n.prefix, len(n.paths), kind)
	n.paths = append(n.paths, name)
	return name
}

// MetadataPath returns an unused path for an SSTable.
func (n *Namer) MetadataPath() string { return n.Path(MetadataFolder, "sst") }

// Discard removes the named files that are not in keep. What it fails to
// remove is left for cleaning.
func (n *Namer) Discard(ctx context.Context, store storage.Store, keep []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	kept := make(map[string]bool, len(keep))
	for _, name := range keep {
		kept[name] = true
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	for i, name := range n.paths {
		if name != "" && !kept[name] && store.Delete(ctx, name) != nil {
			return
		}
		n.paths[i] = ""
	}
}

// Made reports whether a path is one of this Namer's.
func (n *Namer) Made(name string) bool {
	return n.adopted[name] || strings.HasPrefix(path.Base(name), n.prefix)
}

// Adopt makes Made true for files that were named elsewhere. Discard leaves them
// alone, since another process may be committing them. It must not overlap Made.
func (n *Namer) Adopt(paths []string) {
	if n.adopted == nil {
		n.adopted = map[string]bool{}
	}
	for _, name := range paths {
		n.adopted[name] = true
	}
}
