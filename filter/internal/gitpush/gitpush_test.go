package gitpush

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var (
	zero = strings.Repeat("0", 40)
	id   = strings.Repeat("a1", 20)
)

func create(ref string) string { return zero + " " + id + " " + ref }

func packets(lines ...string) string {
	var body []byte
	for _, line := range lines {
		body = appendPacket(body, line)
	}
	return string(body) + flushPacket
}

func signed(lines ...string) string {
	return packets(slices.Concat([]string{"push-cert\x00 report-status", "certificate version 0.1\n"}, lines)...)
}

const (
	begin   = "-----BEGIN PGP SIGNATURE-----\n"
	certEnd = "push-cert-end\n"
	refused = "refused"
)

func examples() map[string]string {
	a, b := create("refs/heads/a"), create("refs/heads/b")
	return map[string]string{
		flushPacket: "[]",
		packets(a+"\x00 push-options") + packets("ci.skip"): "[{refs/heads/a false}]",
		packets(a+"\x00 push-options") + "PACK":             refused,
		packets(a+"\x00 report-status", b) + "PACK":         "[{refs/heads/a false} {refs/heads/b false}]",
		packets("shallow "+id+"\n", a+"\n"):                 "[{refs/heads/a false}]",
		packets(id + " " + zero + " refs/heads/a"):          "[{refs/heads/a true}]",
		signed("\n", a+"\n", begin, "\n", certEnd):          "[{refs/heads/a false}]",
		"":                       refused,
		flushPacket + packets(a): refused,
		strings.TrimSuffix(packets(a), flushPacket):    refused,
		"0001" + packets(a):                            refused,
		"0004" + packets(a):                            refused,
		"+" + packets(a)[1:]:                           refused,
		packets("shallow " + id):                       refused,
		packets(a, b+"\x00 atomic"):                    refused,
		packets(a + "\n" + b):                          refused,
		packets(strings.ToUpper(id) + a[40:]):          refused,
		packets(create("refs/heads/a/../main")):        refused,
		packets(create("HEAD")):                        refused,
		packets(a, "push-cert\x00"):                    refused,
		signed("\n", a+"\n", begin, certEnd, b):        refused,
		signed("\n", a+"\n", begin):                    refused,
		signed("\n", begin, certEnd):                   refused,
		signed("\n", a, "/../b\n", begin, certEnd):     refused,
		signed("\n", a+"\n", begin, b+"\n", certEnd):   refused,
		signed(b+"\n", "\n", a+"\n", begin, certEnd):   refused,
		signed("x\n\n", "\n", a+"\n", begin, certEnd):  refused,
		packets(slices.Repeat([]string{a}, 10_000)...): refused,
	}
}

func TestParse(t *testing.T) {
	for body, want := range examples() {
		got := refused
		if push, err := Parse(strings.NewReader(body)); err == nil {
			got = fmt.Sprint(push.Commands)
		}
		if got != want {
			t.Errorf("%.300q gives %s, want %s", body, got, want)
		}
	}
}

func TestOptionsThatMerge(t *testing.T) {
	for option, want := range map[string]string{
		"merge_request.auto_merge": "auto_merge", ".mr. auto_merge =1\n": "auto_merge", "submit": "submit",
		"mr.merge_when_pipeline_succeeds": "merge_when_pipeline_succeeds", "mr.create": "", "mr.title=a.submit": "",
	} {
		push, err := Parse(strings.NewReader(packets(create("refs/heads/a")+"\x00push-options=x") + packets("a", option)))
		if err != nil || push.MergingOption() != want {
			t.Errorf("%q gives %+v, %v", option, push, err)
		}
	}
}

// refsForALenientServer takes every line of every packet that could be a command, wherever it stands.
func refsForALenientServer(body string) (refs []string) {
	var text strings.Builder
	for len(body) >= lengthSize {
		length, _ := strconv.ParseUint(body[:lengthSize], 16, 16)
		if length < lengthSize || int(length) > len(body) {
			break
		}
		line, _, _ := strings.Cut(body[lengthSize:length], "\x00")
		text.WriteString(line + "\n")
		body = body[length:]
	}
	for line := range strings.SplitSeq(text.String(), "\n") {
		if words := strings.SplitN(line, " ", 3); len(words) == 3 && isObjectID(strings.ToLower(words[0])) {
			refs = append(refs, words[2])
		}
	}
	return refs
}

// Of a push that is accepted, no server can find other refs than the parser did.
func FuzzParse(f *testing.F) {
	for body := range examples() {
		f.Add(body[:min(len(body), 1000)])
	}
	f.Fuzz(func(t *testing.T, body string) {
		push, err := Parse(strings.NewReader(body))
		if err != nil {
			return
		}
		var refs []string
		for _, command := range push.Commands {
			refs = append(refs, command.Ref)
		}
		if other := refsForALenientServer(body); !slices.Equal(refs, other) {
			t.Errorf("%q names %q, but a server might read %q", body, refs, other)
		}
		push.Refusal("no", func(Command) string { return "no" })
	})
}
