package scaffold

import (
	"bytes"
	"encoding/xml"
	"testing"
)

// What is kept of Maven's settings can be read again, and has no element for a password.
func FuzzMaven(f *testing.F) {
	f.Add([]byte(`<?xml version="1.0" encoding="latin1"?><settings><servers><password>a</password></servers>` +
		`<mirrors><mirror><id>&lt;password></id><url>https://a.test</url></mirror></mirrors></settings>`))
	f.Fuzz(func(t *testing.T, text []byte) {
		settings, err := parseMaven(text)
		if err != nil {
			return
		}
		kept, _ := xml.Marshal(settings)
		if _, err := parseMaven(kept); err != nil || bytes.Contains(kept, []byte("<password>")) {
			t.Errorf("%q became %q: %v", text, kept, err)
		}
	})
}
