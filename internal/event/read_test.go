package event

import (
	"slices"
	"strings"
	"testing"
)

func TestHalfALineDoesNotCostTheNextRecord(t *testing.T) {
	const whole = `{"time":"2026-01-01T00:00:00Z","kind":"start","target":"{\"time\":\""}` + "\n"
	records := 0
	damaged, err := Scan(strings.NewReader(whole+whole[:40]+whole+whole[:9]+whole[:20]), func(Record) { records++ })
	if err != nil || records != 2 || !slices.Equal(damaged, []int{2, 3}) {
		t.Errorf("got %d records, damaged lines %v, and %v", records, damaged, err)
	}
}
