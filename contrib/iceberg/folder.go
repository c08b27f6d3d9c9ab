package iceberg

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"

	ice "github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
)

const (
	hintFile = metadataFolder + "/version-hint.text"
	// versionProperty repeats the number of the metadata file, so that the copy of
	// it in any other writer's commit gives that commit away.
	versionProperty = "tarn.metadata-version"
)

// folderRegistry needs no catalog. It lays the view out as Iceberg's Hadoop tables
// are: version N is the file vN.metadata.json, and creating it is the commit.
//
// The newest version is found by listing, and the hint is only for engines. So a
// stalled publisher that takes a number which expiry has freed changes nothing.
type folderRegistry struct{ view *view }

func versionFile(n int) string { return fmt.Sprintf("%s/v%d.metadata.json", metadataFolder, n) }

var versionPattern = regexp.MustCompile(`^v?(\d+)[-.].*metadata\.json`)

// versionOf returns the number of a metadata file, as we or catalogs name it.
func versionOf(file string) (int, bool) {
	match := versionPattern.FindStringSubmatch(path.Base(file))
	if match == nil {
		return 0, false
	}
	n, err := strconv.Atoi(match[1])
	return n, err == nil
}

func (r folderRegistry) newest(ctx context.Context) (newest int, err error) {
	names, err := r.view.files.List(ctx, metadataFolder)
	for _, name := range names {
		n, ok := versionOf(name)
		if !ok || strings.HasSuffix(name, ".tmp") {
			continue
		}
		if name != versionFile(n) {
			return 0, foreign("Tarn did not write %s", r.view.locate(name))
		}
		newest = max(newest, n)
	}
	return newest, err
}

func (r folderRegistry) load(ctx context.Context) (*head, error) {
	for missing := 0; ; {
		n, err := r.newest(ctx)
		if err != nil || n == 0 {
			return nil, err
		}
		h := &head{file: r.view.locate(versionFile(n))}
		h.Metadata, err = decode(ctx, r.view, h.file, func(r *bytes.Reader) (icetable.Metadata, error) { return icetable.ParseMetadata(r) })
		switch {
		case errors.Is(err, fs.ErrNotExist) && n != missing:
			missing = n
		case err != nil:
			return nil, err
		case h.Properties()[versionProperty] != strconv.Itoa(n):
			return nil, foreign("Tarn did not write %s", h.file)
		default:
			return h, nil
		}
	}
}

func (r folderRegistry) commit(ctx context.Context, base *head, updates []icetable.Update) error {
	n, _ := versionOf(base.file)
	n++
	next, err := base.apply(append(updates, icetable.NewSetPropertiesUpdate(ice.Properties{versionProperty: strconv.Itoa(n)})))
	if err != nil {
		return err
	}
	data, err := json.Marshal(next)
	if err != nil {
		return err
	}
	return r.view.files.Create(ctx, versionFile(n), data)
}

// settle brings the hint up to date. It looks again after each write, which may
// have overwritten that of a faster publisher.
func (r folderRegistry) settle(ctx context.Context, _ *head) error {
	for range maxAttempts {
		hint, err := r.view.files.Get(ctx, hintFile)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		n, err := r.newest(ctx)
		if err != nil || string(hint) == strconv.Itoa(n) {
			return err
		}
		if err := r.view.files.Replace(ctx, hintFile, []byte(strconv.Itoa(n))); err != nil {
			return err
		}
	}
	return nil
}

func (r folderRegistry) drop(ctx context.Context) error { return r.view.files.Delete(ctx, hintFile) }
