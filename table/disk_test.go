package table_test

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
	"github.com/tarn-table/tarn/table"
)

func storeOn(disk *storagetest.Disk) storage.Store { return storage.NewLocalOn(disk, "/lake/specimen") }

func specimenDisk(t *testing.T) *storagetest.Disk {
	disk := storagetest.NewDisk()
	if err := writeSpecimen(t.Context(), storeOn(disk)); err != nil {
		t.Fatal(err)
	}
	return disk
}

func TestPowerLossKeepsEveryAcknowledgedCommit(t *testing.T) {
	disk := specimenDisk(t)
	type image struct {
		step string
		disk *storagetest.Disk
	}
	var images []image
	var steps uint64
	disk.SetHook(func(op, path string) error {
		if slices.Contains([]string{"Sync", "SyncDir", "Link", "Rename", "Remove"}, op) {
			if steps++; steps%uint64(stride(5)) == 0 {
				images = append(images, image{op + " " + path, disk.AfterPowerLoss(steps)})
			}
		}
		return nil
	})
	tbl := openSerial(t, storeOn(disk))
	defer tbl.Close(t.Context())
	before := mustVerifiedText(t, storeOn(disk.AfterPowerLoss(0)))
	for _, p := range writeProbes {
		images = nil
		if _, err := p.run(t.Context(), tbl); err != nil {
			t.Fatalf("%s: %v", p.name, err)
		}
		after := mustVerifiedText(t, storeOn(disk))
		for _, image := range images {
			if got, err := verifiedText(t.Context(), storeOn(image.disk)); err != nil || got != before && got != after {
				t.Fatalf("%s, power lost at %s: %v\n%s", p.name, image.step, err, got)
			}
		}
		if got, err := verifiedText(t.Context(), storeOn(disk.AfterPowerLoss(0))); err != nil || got != after {
			t.Fatalf("%s, power lost after it returned: %v\n%s\nwant\n%s", p.name, err, got, after)
		}
		before = after
	}
}

// A writer may die between linking its commit and syncing it. Whoever builds on
// that commit must not be acknowledged over a gap.
func TestPowerLossAfterAnotherWriterDied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, dead := specimenDisk(t), false
		disk.SetHook(func(op, path string) error {
			if dead = dead || op == "SyncDir" && strings.HasSuffix(path, "timeline"); dead {
				return storagetest.ErrInjected
			}
			return nil
		})
		first := openSerial(t, storeOn(disk))
		defer first.Close(t.Context())
		if _, err := upsertProbe.run(t.Context(), first); !errors.As(err, new(*table.UnknownOutcomeError)) {
			t.Fatalf("a commit that could not be synced gave %v", err)
		}
		disk.SetHook(nil)
		// The second writer is told that its offset has been applied, and so drops its input.
		second := openSerial(t, storeOn(disk))
		defer second.Close(t.Context())
		if _, err := upsertProbe.run(t.Context(), second); err != nil {
			t.Fatal(err)
		}
		if got, want := mustVerifiedText(t, storeOn(disk.AfterPowerLoss(0))), mustVerifiedText(t, storeOn(disk)); got != want {
			t.Fatalf("got\n%s\nwant\n%s", got, want)
		}
	})
}

func TestAFullDiskCommitsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := specimenDisk(t)
		tbl := openSerial(t, storeOn(disk))
		defer tbl.Close(t.Context())
		for _, p := range writeProbes {
			before := mustVerifiedText(t, storeOn(disk))
			for room := int64(0); ; room += int64(stride(5)) * (400 + room/3) {
				used := disk.Used()
				disk.SetCapacity(used + room)
				_, err := p.run(t.Context(), tbl)
				if err == nil {
					break
				}
				if !errors.Is(err, syscall.ENOSPC) || errors.As(err, new(*table.UnknownOutcomeError)) {
					t.Fatalf("%s with room for %d bytes: %v", p.name, room, err)
				}
				if got := mustVerifiedText(t, storeOn(disk)); got != before {
					t.Fatalf("%s with room for %d bytes left\n%s\nwant\n%s", p.name, room, got, before)
				}
				if p.name == upsertProbe.name && disk.Used() != used {
					t.Fatalf("a failed upsert left %d bytes behind", disk.Used()-used)
				}
			}
		}
		mustVerifiedText(t, storeOn(disk.AfterPowerLoss(0)))
	})
}
