// Package docs keeps the README and the docs true to the real binary.
//
// Each page gets a prepared home folder, which the pages call /home/me, and is followed
// from top to bottom in ~/agents/alice:
//
//	yaml      is loaded as a profile. If its first line is "# FILE", it is added to that file.
//	python    is saved in the same way, if it names a file.
//	console   is run, and must print what the page shows.
//	sh        has its carrel commands run, which must succeed.
//
// A page of docs/guides must work for a newcomer. So it starts in an empty home folder, and all its commands are run.
// Output is compared without what differs from run to run: times, sizes, ids and the widths of columns.
//
// Any other mention of a command must name a real one, with flags that it has.
package docs

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const checkout = "../.."

type page struct {
	// name is the path in the checkout.
	name   string
	blocks []block
	// prose is all that is outside the blocks.
	prose string
}

type block struct{ language, text string }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readPage(t *testing.T, name string) page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, name))
	check(t, err)
	p := page{name: name}
	for i, part := range strings.Split(string(text), "\n```") {
		if i%2 == 0 {
			p.prose += part
		} else {
			language, body, _ := strings.Cut(part, "\n")
			p.blocks = append(p.blocks, block{language, body + "\n"})
		}
	}
	return p
}

func pages(t *testing.T) (all []page) {
	t.Helper()
	names := []string{"README.md", "CONTRIBUTING.md", "SECURITY.md", "examples/README.md"}
	for _, pattern := range []string{"docs/*.md", "docs/guides/*.md"} {
		found, err := fs.Glob(os.DirFS(checkout), pattern)
		check(t, err)
		names = append(names, found...)
	}
	for _, name := range names {
		all = append(all, readPage(t, name))
	}
	return all
}

// matches returns the first group of each match.
func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// code returns what the prose has between backticks, and the lines of the synopses.
func (p page) code() []string {
	found := matches("`([^`]+)`", p.prose)
	for _, b := range p.blocks {
		if b.language == "" {
			found = append(found, strings.Split(b.text, "\n")...)
		}
	}
	return found
}

func (p page) links() []string { return matches(`\]\(([^)]+)\)`, p.prose) }

func (p page) anchors() (all []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range matches(`(?m)^#+ (.*)$`, p.prose) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return all
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, p := range pages(t) {
		for _, link := range p.links() {
			file, anchor, _ := strings.Cut(link, "#")
			target := p.name
			if strings.Contains(file, "://") {
				continue
			} else if file != "" {
				target = filepath.Join(filepath.Dir(p.name), file)
			}
			if _, err := os.Stat(filepath.Join(checkout, target)); err != nil {
				t.Errorf("%s: %v", p.name, err)
			} else if anchor != "" && !slices.Contains(readPage(t, target).anchors(), anchor) {
				t.Errorf("%s: %s has no heading #%s", p.name, target, anchor)
			}
		}
	}
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	links := readPage(t, "README.md").links()
	for _, p := range pages(t) {
		if p.name != "README.md" && !slices.Contains(links, p.name) {
			t.Errorf("README.md has no link to %s", p.name)
		}
	}
}

func TestTheArchitectureNamesEveryPackage(t *testing.T) {
	named := readPage(t, "docs/architecture.md").code()
	packages, err := os.ReadDir(checkout + "/internal")
	check(t, err)
	for _, p := range packages {
		if !slices.Contains(named, p.Name()) {
			t.Errorf("docs/architecture.md does not name internal/%s", p.Name())
		}
	}
}
