package event

import (
	"strings"
	"testing"
)

// No damage to a log loses the record on the next line.
func FuzzScan(f *testing.F) {
	f.Add(`{"time":"2`)
	f.Add("\ufeff{}\r\n")
	f.Fuzz(func(t *testing.T, damage string) {
		var last Record
		log := damage + "\n" + `{"time":"2026-01-01T00:00:00Z","kind":"exit","target":"last"}`
		_, err := Scan(strings.NewReader(log), func(r Record) { last = r })
		if err != nil || last.Target != "last" {
			t.Errorf("after %q, got %+v, %v", damage, last, err)
		}
	})
}
