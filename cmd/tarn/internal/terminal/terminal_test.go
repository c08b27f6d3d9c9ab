package terminal

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		`Åre \ 東京`:             `Åre \ 東京`,
		"a\x1b[2J\r\n\tb":      `a\u001b[2J\u000d\n\tb`,
		"\u009b\u202e\x7f\xff": `\u009b\u202e\u007f` + "\ufffd",
	} {
		if got := Escape(text); got != want {
			t.Errorf("%q became %s", text, got)
		}
	}
	var out strings.Builder
	if fmt.Fprint(Lines{&out}, "a\x07\nb\n"); out.String() != "a\\u0007\nb\n" {
		t.Errorf("lines became %q", out.String())
	}
}

func TestProgressIsDrawnAndErased(t *testing.T) {
	var out strings.Builder
	ticks, stopped, done := make(chan time.Time), make(chan struct{}), int64(0)
	go func() {
		ticks <- time.Time{}
		ticks <- time.Time{}
		close(stopped)
	}()
	draw(&out, "loading", func() (int64, int64) { done += 60; return done, 100 }, ticks, stopped)
	if got := out.String(); !strings.Contains(got, "59%") || strings.Count(got, "loading") < 2 || !strings.HasSuffix(got, "\r\x1b[K") {
		t.Errorf("drew %q", got)
	}
}
