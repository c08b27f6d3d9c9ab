package scratch

import "testing"

func TestADiskIsPreferredToMemory(t *testing.T) {
	const memory, disk = "/dev/shm", "." // the source is taken to lie on a disk
	if !inMemory(memory) || inMemory(disk) {
		t.Skip("this machine has its memory and its disk elsewhere")
	}
	for _, c := range []struct{ usual, other, want string }{
		{memory, disk, disk},
		{disk, memory, disk},
		{disk, "..", disk},
		{memory, "missing", memory},
	} {
		if got := preferDisk(c.usual, c.other); got != c.want {
			t.Errorf("of %s and %s, got %s", c.usual, c.other, got)
		}
	}
	if t.Setenv("TMPDIR", memory); Dir() != memory {
		t.Errorf("TMPDIR gave way to %s", Dir())
	}
}
