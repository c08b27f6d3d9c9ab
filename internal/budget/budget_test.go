package budget

import (
	"context"
	"testing"
)

func TestBuffersNeverWait(t *testing.T) {
	b := New(1200)
	if !b.Reserve(b.BufferBytes()) || b.Reserve(1) {
		t.Fatal("the pool does not hold exactly its size")
	}
	b.Overdraw(50)
	if b.Return(50); b.Reserve(1) {
		t.Fatal("repaying an overdraft made room")
	}
	if b.Return(10); b.Reserve(11) || !b.Reserve(10) {
		t.Fatal("a refusal took room, or a return made none")
	}
}

func TestAnOversizedTaskRunsAlone(t *testing.T) {
	b := New(1200)
	release, err := b.Acquire(t.Context(), 10*b.Total())
	if err != nil {
		t.Fatal(err)
	}
	if b.tasks.TryAcquire(1) {
		t.Fatal("another task could start beside it")
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := b.Acquire(ended, 1); err == nil {
		t.Fatal("a cancelled task started")
	}
	if release(); !b.tasks.TryAcquire(b.TaskBytes()) {
		t.Fatal("the pool is not whole again")
	}
}
