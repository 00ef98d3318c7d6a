package save

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var host = Entry{"network", "allow", "b.test:443"}

// In each example, the text that is to be added stands between « and ».
var examples = []string{
	"# mine\nnetwork:\n  allow: [a.test«, \"b.test:443\"»]  # hosts\n  deny: [x]\n",
	"network: {allow: [«\"b.test:443\"»]}",
	"network:\n  allow: [\n    'é, ]'«, \"b.test:443\"»,  # why\n  ]\n",
	"network:\n  allow:\n    - a.test  # why«\n    - \"b.test:443\"»\n\n  # next\n  deny: []\n",
	"network:\r\n  allow:\r\n  - a.test«\r\n  - \"b.test:443\"»\r\n",
	"network:\r  allow:\r  - a.test«\r  - \"b.test:443\"»\r",
	"network:\n    ask: [\n      '*'\n    ]«\n    allow: [\"b.test:443\"]»\nname: a\n",
	"network:\n  allow:« [\"b.test:443\"]» # none yet\n",
	"network:« {\"allow\": [\"b.test:443\"]}»\nname: a\n",
	"network:\n  deny:«\n  allow: [\"b.test:443\"]»\nname: a\n",
	"name: a«\nnetwork:\n  allow: [\"b.test:443\"]»",
	"---\nenv:\n  set:\n    A: |\n      x\n      y«\nnetwork:\n  allow: [\"b.test:443\"]»\n",
	"{«\"network\": {\"allow\": [\"b.test:443\"]}»}",
	"{\n\t\"filesystem\": {\"write\": [\".\"]}«, \"network\": {\"allow\": [\"b.test:443\"]}»\n}\n",
	"network: {allow: [\"b.test:443\"]}«»",
}

func TestOnlyTheEntryIsAdded(t *testing.T) {
	for _, example := range examples {
		before, rest, _ := strings.Cut(example, "«")
		added, after, _ := strings.Cut(rest, "»")
		for _, encode := range encodings() {
			path := filepath.Join(t.TempDir(), "agent.yaml")
			if err := os.WriteFile(path, encode(before+after), 0o600); err != nil {
				t.Fatal(err)
			}
			file, err := Open(path)
			if err == nil {
				err = file.Add(host)
				file.Close()
			}
			if got, _ := os.ReadFile(path); err != nil || string(got) != string(encode(before+added+after)) {
				t.Errorf("%q became %q: %v", example, got, err)
				break
			}
		}
	}
}

func TestWhatWouldChangeMoreIsRefused(t *testing.T) {
	for _, text := range []string{
		"network: {allow: &hosts [a], deny: *hosts}", "network: {deny: &hosts [a], allow: *hosts}",
		"network: {allow: a}", "network: [a]", "[a]", "", "network: {allow: [",
	} {
		if got, err := insert(text, host); err == nil {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func FuzzInsert(f *testing.F) {
	for _, example := range examples {
		f.Add(strings.NewReplacer("«", "", "»", "").Replace(example), "c.test")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		entry := Entry{"network", "allow", value}
		once, err := insert(text, entry)
		if err != nil {
			return
		}
		if twice, err := insert(once, entry); err != nil || twice != once || len(once) < len(text) {
			t.Errorf("%q became %q, and then %q: %v", text, once, twice, err)
		}
	})
}
