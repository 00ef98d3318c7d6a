package main

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const sampleList = `# A comment.
TestSlow    once      it is slow
TestSecret  no-repeat it tests the gateway
TestIPv6    may-skip  this host lacks IPv6
`

func sample(t *testing.T) skipList {
	t.Helper()
	list, err := parseList(sampleList)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

// reportOn reports on one test that passes, and another that logs a message and ends with action.
func reportOn(t *testing.T, test, action, message string) (*report, string) {
	t.Helper()
	var events, out strings.Builder
	for _, e := range []event{
		{Action: "output", Test: test, Output: "=== RUN   " + test + "\n"},
		{Action: "output", Test: "TestOther", Output: "    other_test.go:1: chatter\n"},
		{Action: "output", Test: test, Output: "    some_test.go:7: " + message + "\n"},
		{Action: "pass", Test: "TestOther"},
		{Action: "output", Test: test, Output: fmt.Sprintf("--- %s: %s (0.00s)\n", strings.ToUpper(action), test)},
		{Action: action, Test: test},
	} {
		if err := json.NewEncoder(&events).Encode(e); err != nil {
			t.Fatal(err)
		}
	}
	r := newReport(sample(t), &out)
	if err := r.read(strings.NewReader(events.String())); err != nil {
		t.Fatal(err)
	}
	return r, out.String()
}

func TestOnlyListedAndDocumentedSkipsPass(t *testing.T) {
	for _, c := range []struct {
		test, message string
		expected      bool
	}{
		{"TestIPv6", "this host lacks IPv6", true},
		{"TestIPv6/tcp", "this host lacks IPv6", true},
		{"TestAnything", "as documented, landlock does not have mounts", true},
		{"TestIPv6", "this host lacks curl", false},
		{"TestIPv6Routes", "this host lacks IPv6", false},
		{"TestSlow", "it is slow", false},
	} {
		r, _ := reportOn(t, c.test, "skip", c.message)
		if err := r.verdict(true); (err == nil) != c.expected {
			t.Errorf("%s skipped with %q: got %v", c.test, c.message, err)
		}
	}
}

func TestOnlyAFailureShowsItsOutput(t *testing.T) {
	r, out := reportOn(t, "TestBroken", "fail", "got 1, want 2")
	want := "    some_test.go:7: got 1, want 2\n--- FAIL: TestBroken (0.00s)\n"
	if r.verdict(false) == nil || out != want {
		t.Errorf("got %v and %q", r.verdict(false), out)
	}
}

func TestARunWithoutTestsFails(t *testing.T) {
	if newReport(nil, nil).verdict(false) == nil {
		t.Error("it passed")
	}
}

func TestTestsAreOmittedByExactName(t *testing.T) {
	omitted, err := sample(t).omittedFrom("docker")
	if err != nil {
		t.Fatal(err)
	}
	pattern := regexp.MustCompile(exactly(omitted))
	for test, want := range map[string]bool{"TestSecret": true, "TestSecretsFile": false, "TestIPv6": false} {
		if pattern.MatchString(test) != want {
			t.Errorf("%s: omitted is %v", test, !want)
		}
	}
}

func TestEveryListedTestExists(t *testing.T) {
	const checkout = "../.."
	list, err := loadList(filepath.Join(checkout, listFile))
	if err != nil {
		t.Fatal(err)
	}
	var source strings.Builder
	err = filepath.WalkDir(checkout, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		source.Write(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range list {
		test, _, _ := strings.Cut(e.test, "/")
		if !strings.Contains(source.String(), "\nfunc "+test+"(") {
			t.Errorf("%s names %s, which does not exist", listFile, test)
		}
	}
}
