package inspect

import (
	"bytes"
	"encoding/base64"
	"io"
	"reflect"
	"strings"
	"testing"
)

// The header that is sent on means what the client's did.
func FuzzSignature(f *testing.F) {
	f.Add("Credential=A/20260101/r/s/aws4_request,SignedHeaders=a;host, Signature=00")
	f.Fuzz(func(t *testing.T, parts string) {
		first, ok := parseSignature(sigV4 + " " + parts)
		if !ok {
			return
		}
		if second, ok := parseSignature(first.String()); !ok || !reflect.DeepEqual(first.headers, second.headers) {
			t.Errorf("%q is sent as %q", parts, first)
		}
	})
}

func FuzzWrappedMask(f *testing.F) {
	f.Add("before", "\\n  ", uint8(0))
	f.Add(strings.Repeat("x", 50), "\r\n", uint8(70))
	f.Fuzz(func(t *testing.T, before, between string, size uint8) {
		encoded := base64.StdEncoding.EncodeToString([]byte(before + value + strings.Repeat("y", 60)))
		body := encoded[:76] + between + encoded[76:]
		masker := masksFor(value, testSecret().Placeholder).bodyMasker()
		got := must(io.ReadAll(&maskedReader{from: pieces{strings.NewReader(body), size}, masker: masker}))
		decoded, _ := base64.StdEncoding.DecodeString(string(got))
		if (between == "\n" || between == "\r\n") && bytes.Contains(decoded, []byte(value)) {
			t.Errorf("the secret is in %q", got)
		}
	})
}
