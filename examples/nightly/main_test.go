package main

import (
	"strings"
	"testing"
)

func TestEachDayIsReportedWhole(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	if want := "2026-05-01: 24 waybills, 28800 cents\n2026-05-02: 24 waybills, 28800 cents\n"; out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}
