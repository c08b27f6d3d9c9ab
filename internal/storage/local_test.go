package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

const root = "/lake/new/table"

// commitSteps writes the files of a few commits, and reports each that was
// acknowledged. Each holds content(name).
func commitSteps(ctx context.Context, store storage.Store, acknowledged func(name string)) {
	for i := range 2 {
		for _, name := range []string{"data/a=1/b=2/%d", "meta/logs/%d"} {
			if name = fmt.Sprintf(name, i); storagetest.Write(ctx, store, name, content(name)) == nil {
				acknowledged(name)
			}
		}
		name := fmt.Sprintf("meta/commits/%d.commit", i)
		for range 2 {
			if err := store.PutIfAbsent(ctx, name, content(name)); err == nil || errors.Is(err, storage.ErrExists) {
				acknowledged(name)
				break
			}
		}
		_ = store.Replace(ctx, "meta/hint", content(name))
	}
}

func content(name string) []byte { return []byte(strings.Repeat(name, 5)) }

func checkSurvivors(t *testing.T, disk *storagetest.Disk, acknowledged []string) {
	t.Helper()
	for seed := range uint64(4) {
		store := storage.NewLocalOn(disk.AfterPowerLoss(seed), root)
		names := slices.Clone(acknowledged)
		for _, object := range must(storagetest.ListAll(t.Context(), store, "")) {
			if strings.HasSuffix(object.Name, ".commit") {
				names = append(names, object.Name)
			}
		}
		for _, name := range names {
			if data, err := store.Get(t.Context(), name); err != nil || !bytes.Equal(data, content(name)) {
				t.Fatalf("seed %d: %s holds %q (%v)", seed, name, data, err)
			}
		}
	}
}

func TestPowerLossAtEachStepAfterEachFailure(t *testing.T) {
	for failing, steps := 0, 1; failing <= steps; failing++ {
		disk := storagetest.NewDisk()
		var acknowledged []string
		steps = 0
		disk.SetHook(func(string, string) error {
			checkSurvivors(t, disk, acknowledged)
			if steps++; steps == failing {
				return syscall.EIO
			}
			return nil
		})
		commitSteps(t.Context(), storage.NewLocalOn(disk, root), func(name string) { acknowledged = append(acknowledged, name) })
		checkSurvivors(t, disk, acknowledged)
		if len(acknowledged) < 5 {
			t.Fatalf("one failure, at step %d, let only %v through", failing, acknowledged)
		}
	}
}

func TestPowerLossTakesWhatIsUnsynced(t *testing.T) {
	disk := storagetest.NewDisk()
	expect(t, storage.NewLocalOn(disk, root).Replace(t.Context(), "hint", []byte("hint")), nil)
	outcomes := map[string]bool{}
	for seed := range uint64(100) {
		data, err := storage.NewLocalOn(disk.AfterPowerLoss(seed), root).Get(t.Context(), "hint")
		outcomes[fmt.Sprint(string(data), errors.Is(err, storage.ErrNotFound))] = true
	}
	for _, want := range []string{"true", "hintfalse", "hifalse", "hi\x00\x00false"} {
		if !outcomes[want] {
			t.Errorf("no seed gave %q", want)
		}
	}
}

func TestFullDiskLeavesNothingBehind(t *testing.T) {
	for capacity := int64(0); capacity < 900; capacity += 37 {
		disk := storagetest.NewDisk()
		disk.SetCapacity(capacity)
		store := storage.NewLocalOn(disk, root)
		var acknowledged []string
		commitSteps(t.Context(), store, func(name string) { acknowledged = append(acknowledged, name) })
		checkSurvivors(t, disk, acknowledged)
		for _, object := range must(storagetest.ListAll(t.Context(), store, "")) {
			if object.Name != "meta/hint" && !slices.Contains(acknowledged, object.Name) {
				t.Errorf("capacity %d left %s", capacity, object.Name)
			}
		}
		expect(t, store.PutIfAbsent(t.Context(), "big", make([]byte, 1000)), syscall.ENOSPC)
	}
}

func smallCommit(t testing.TB, store storage.Store, n int) {
	data := make([]byte, 1000)
	expect(t, storagetest.Write(t.Context(), store, fmt.Sprint("meta/logs/", n), data), nil)
	expect(t, store.PutIfAbsent(t.Context(), fmt.Sprint("meta/commits/", n), data), nil)
	expect(t, store.Replace(t.Context(), "meta/hint", data), nil)
}

func TestASmallCommitSyncsFourTimes(t *testing.T) {
	disk := storagetest.NewDisk()
	store := storage.NewLocalOn(disk, root)
	smallCommit(t, store, 0)
	before := disk.Syncs()
	smallCommit(t, store, 1)
	if syncs := disk.Syncs() - before; syncs != 4 {
		t.Errorf("%d syncs, want one for each of two files and two folders", syncs)
	}
}

func TestCreateSurvivesLosingItsFolderAtEachStep(t *testing.T) {
	for _, remade := range []bool{false, true} {
		for racing, steps := 1, 1; racing <= steps; racing++ {
			disk := storagetest.NewDisk()
			store, name := storage.NewLocalOn(disk, root), "data/a=1/b=2/new"
			expect(t, storagetest.Write(t.Context(), store, "data/a=1/b=2/old", nil), nil)
			steps = 0
			disk.SetHook(func(string, string) error {
				if steps++; steps != racing {
					return nil
				}
				disk.SetHook(nil)
				steps++
				expect(t, storage.NewLocalOn(disk, root).Delete(t.Context(), "data/a=1/b=2/old"), nil)
				expect(t, disk.SyncDir(root+"/data"), nil)
				if remade { // by a process that dies before it syncs
					_, _ = disk.Mkdir(root+"/data/a=1"), disk.Mkdir(root+"/data/a=1/b=2")
				}
				return nil
			})
			expect(t, storagetest.Write(t.Context(), store, name, content(name)), nil)
			checkSurvivors(t, disk, []string{name})
		}
	}
}

func TestDeleteRemovesOnlyEmptyPartitionFolders(t *testing.T) {
	dir, elsewhere := filepath.Join(t.TempDir(), "k=v"), t.TempDir()
	store := must(storage.NewLocal(dir))
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for name, i := fmt.Sprint("data/a=1/b=2/", writer), 0; i < 10; i++ {
				if err := errors.Join(storagetest.Write(t.Context(), store, name, nil), store.Delete(t.Context(), name)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if left := must(os.ReadDir(filepath.Join(dir, "data"))); len(left) > 0 {
		t.Errorf("left %v", left)
	}
	expect(t, os.Symlink(elsewhere, filepath.Join(dir, "data/a=2")), nil)
	expect(t, storagetest.Write(t.Context(), store, "data/a=2/kept", nil), nil)
	expect(t, store.Delete(t.Context(), "data/a=2/other"), nil)
	_, err := store.Get(t.Context(), "data/a=2/kept")
	expect(t, err, nil)
}

func TestAFileSystemWithoutLinksIsRefused(t *testing.T) {
	disk := storagetest.NewDisk()
	disk.SetHook(func(op, _ string) error { return map[string]error{"Link": syscall.EPERM}[op] })
	expect(t, storage.CheckPutIfAbsent(t.Context(), storage.NewLocalOn(disk, root), "probe"), storage.ErrUnsafeStore)
}

func TestARefusalIsNotAbsence(t *testing.T) {
	disk := storagetest.NewDisk()
	disk.SetHook(func(string, string) error { return fs.ErrPermission })
	if _, err := storage.NewLocalOn(disk, root).Get(t.Context(), "x"); err == nil || errors.Is(err, storage.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

const (
	racerVariable = "TARN_TEST_RACE_FOLDER"
	racedNames    = 60
)

// TestMain lets the test binary stand in as a racing process, which starts when
// its input closes and prints the names that it won.
func TestMain(m *testing.M) {
	dir := os.Getenv(racerVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	store := must(storage.NewLocal(dir))
	must(io.ReadAll(os.Stdin))
	for n := range racedNames {
		if err := store.PutIfAbsent(context.Background(), fmt.Sprint(n), fmt.Append(nil, os.Getpid())); err == nil {
			fmt.Println(n)
		} else if !errors.Is(err, storage.ErrExists) {
			panic(err)
		}
	}
}

func TestEachNameHasOneWinnerAcrossProcesses(t *testing.T) {
	dir := t.TempDir()
	gate, open, err := os.Pipe()
	expect(t, err, nil)
	defer gate.Close()
	racers := make([]*exec.Cmd, 4)
	for i := range racers {
		racers[i] = exec.Command(must(os.Executable()))
		racers[i].Env, racers[i].Stdin, racers[i].Stdout = append(os.Environ(), racerVariable+"="+dir), gate, new(strings.Builder)
		expect(t, racers[i].Start(), nil)
	}
	open.Close()
	wins := 0
	for _, racer := range racers {
		expect(t, racer.Wait(), nil)
		for name := range strings.FieldsSeq(fmt.Sprint(racer.Stdout)) {
			wins++
			if owner := string(must(os.ReadFile(filepath.Join(dir, name)))); owner != fmt.Sprint(racer.Process.Pid) {
				t.Errorf("process %d won %s, which holds the bytes of %s", racer.Process.Pid, name, owner)
			}
		}
	}
	if files := len(must(os.ReadDir(dir))); wins != racedNames || files != racedNames {
		t.Errorf("%d wins and %d files for %d names", wins, files, racedNames)
	}
}

func BenchmarkSmallCommit(b *testing.B) {
	b.Run("store", func(b *testing.B) {
		store := must(storage.NewLocal(b.TempDir()))
		for n := 0; b.Loop(); n++ {
			smallCommit(b, store, n)
		}
	})
	b.Run("bare", func(b *testing.B) {
		dir := must(os.Open(b.TempDir()))
		defer dir.Close()
		for n := 0; b.Loop(); n++ {
			for _, kind := range []string{"log", "commit"} {
				file := must(os.Create(filepath.Join(dir.Name(), fmt.Sprint(kind, n))))
				must(file.Write(make([]byte, 1000)))
				expect(b, errors.Join(file.Sync(), file.Close(), dir.Sync()), nil)
			}
		}
	})
}
