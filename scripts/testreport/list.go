package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// The rules of the list. Its header says what each means.
const (
	once       = "once"
	brokered   = "brokered"
	perBackend = "per-backend"
	noRepeat   = "no-repeat"
	noRace     = "no-race"
	maySkip    = "may-skip"
)

// omittedRules gives, for each run, the rules whose tests it leaves out.
var omittedRules = map[string][]string{
	"native":       nil,
	"race":         {noRace},
	"bwrap":        {once, brokered},
	"landlock":     {once},
	"native-weak":  {once, brokered, perBackend},
	"bwrap-debian": {once, brokered, perBackend, noRepeat},
	"bwrap-conda":  {once, brokered, perBackend, noRepeat},
	"docker":       {once, brokered, perBackend, noRepeat},
	"gvisor":       nil,
}

// documentedSkip starts the message of a test that needs a feature which the backend, or the
// container, is documented not to have. The end-to-end suite's needs method prints it.
const documentedSkip = "as documented, "

type entry struct{ test, rule, reason string }

type skipList []entry

func loadList(file string) (skipList, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	list, err := parseList(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s:%w", file, err)
	}
	return list, nil
}

func parseList(text string) (skipList, error) {
	var list skipList
	for i, line := range strings.Split(text, "\n") {
		words := strings.Fields(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if len(words) < 3 || !slices.Contains([]string{once, brokered, perBackend, noRepeat, noRace, maySkip}, words[1]) {
			return nil, fmt.Errorf("%d: write a test's name, a rule and a reason", i+1)
		}
		if words[1] != maySkip && strings.Contains(words[0], "/") {
			return nil, fmt.Errorf("%d: only a whole test can be omitted", i+1)
		}
		list = append(list, entry{test: words[0], rule: words[1], reason: strings.Join(words[2:], " ")})
	}
	return list, nil
}

func (list skipList) omittedFrom(run string) ([]string, error) {
	rules, known := omittedRules[run]
	if !known {
		return nil, fmt.Errorf("unknown run %q", run)
	}
	var tests []string
	for _, e := range list {
		if slices.Contains(rules, e.rule) {
			tests = append(tests, e.test)
		}
	}
	return tests, nil
}

// exactly returns a pattern that matches these tests, and none whose name only contains one.
func exactly(tests []string) string { return "^(" + strings.Join(tests, "|") + ")$" }

// expects reports whether a test may skip itself with this message. An entry covers its test's subtests.
func (list skipList) expects(test, message string) bool {
	if strings.HasPrefix(message, documentedSkip) {
		return true
	}
	return slices.ContainsFunc(list, func(e entry) bool {
		covers := test == e.test || strings.HasPrefix(test, e.test+"/")
		return e.rule == maySkip && covers && e.reason == message
	})
}
