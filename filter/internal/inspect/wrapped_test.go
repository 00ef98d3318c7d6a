package inspect

import (
	"bytes"
	"encoding/base64"
	"io"
	"slices"
	"strings"
	"testing"
)

func wrap(text string, width int, lineBreak string) string {
	encoded := []byte(base64.StdEncoding.EncodeToString([]byte(text)))
	return string(bytes.Join(slices.Collect(slices.Chunk(encoded, width)), []byte(lineBreak)))
}

func TestWrappedBase64IsMaskedWhereverItIsCut(t *testing.T) {
	for _, secret := range []string{value, strings.Repeat(value, 6)} {
		s := NewSecret(func() (string, error) { return secret, nil })
		m := masksFor(secret, s.Placeholder)
		for width, lineBreak := range map[int]string{76: "\r\n", 64: "\n    ", 60: `\n`, 72: `\r\n`, 80: "\n"} {
			for offset := range 60 {
				wrapped := `{"data": "` + wrap(strings.Repeat("-", offset)+secret+"!", width, lineBreak)
				for _, size := range []uint8{0, 6, 255} {
					masked := &maskedReader{from: pieces{strings.NewReader(wrapped), size}, masker: m.bodyMasker()}
					shown := string(must(io.ReadAll(masked)))
					joined := strings.ReplaceAll(strings.TrimPrefix(shown, `{"data": "`), lineBreak, "")
					plain := string(must(base64.StdEncoding.DecodeString(joined)))
					if len(shown) != len(wrapped) || !strings.Contains(plain, s.Placeholder[1:len(secret)-1]) {
						t.Fatalf("%q in pieces of %d is shown as %q", wrapped, int(size)+1, plain)
					}
				}
			}
		}
	}
}

func TestWrappedBase64IsMaskedAcrossFragments(t *testing.T) {
	m := masksFor(value, testSecret().Placeholder)
	wrapped := wrap(strings.Repeat("-", 48)+value, 76, "\n")
	for cut := range len(wrapped) {
		through := m.frameMasker()
		shown := string(must(through([]byte(frame(0x01, wrapped[:cut])), false)))
		shown += string(must(through([]byte(frame(0x80, wrapped[cut:])), false)))
		text := shown[2:2+cut] + shown[4+cut:]
		if plain := must(base64.StdEncoding.DecodeString(text)); !bytes.Contains(plain, []byte("carrel_")) {
			t.Fatalf("cut at %d, it is shown as %q", cut, plain)
		}
	}
}

func TestOnlyALineOfWrappedBase64WaitsForTheNext(t *testing.T) {
	m := masksFor(value, testSecret().Placeholder)
	for line, waits := range map[string]bool{
		strings.Repeat("Zz", 38) + "\n":             true,
		strings.Repeat("Zz", 38) + "\n\n":           false,
		strings.Repeat("Zz", 29) + "\n":             false,
		strings.Repeat("Zz", 41) + "\n":             false,
		"sha256:" + strings.Repeat("0f", 32) + "\n": false,
	} {
		if shown := must(m.bodyMasker()([]byte(line), false)); (string(shown) != line) != waits {
			t.Errorf("%q is shown as %q", line, shown)
		}
	}
}

func TestOnlyAWellFormedSignatureIsRead(t *testing.T) {
	const start = sigV4 + " Credential=id/20260101/eu/s3/aws4_request, SignedHeaders="
	for rest, want := range map[string]bool{
		"a;host,Signature=0": true, "a;a;host, Signature=0": false, "A;a;host, Signature=0": false,
		"host, Signature=0, Credential=theirs": false, "host, Signature=0 Credential=theirs": false, "host": false,
	} {
		if _, ok := parseSignature(start + rest); ok != want {
			t.Errorf("%q: got %t", rest, ok)
		}
	}
}
