package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// randomOperations returns a Perl program, whose functions are the plain system calls. It prints
// whether each succeeded. Its few names make the operations meet, and its links lead nowhere.
func randomOperations(random *rand.Rand, count int, building bool) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	path := func() string {
		var names []string
		for range 1 + random.IntN(3)*random.IntN(2) {
			names = append(names, pick("a", "b", "c d", `\xe9`))
		}
		return `"` + strings.Join(names, "/") + `"`
	}
	text := func() string {
		return fmt.Sprintf(`"%s" x %d`,
			pick(`line\n`, `other\n`, `no end`, `\0binary`, `\e[m\r\n`, ""), 1+random.IntN(20))
	}
	program := `umask 022; sub put { open(my $f, $_[0], $_[1]) or return 0; print $f $_[2]; close $f }` + "\n"
	for range count {
		operations := []string{
			"mkdir " + path(), "mkdir " + path(), `put(">", ` + path() + ", " + text() + ")",
			`put(">>", ` + path() + ", " + text() + ")",
			"rename " + path() + ", " + path(), "rename " + path() + ", " + path(),
			`symlink "none/` + pick("x", "y") + `", ` + path(), "chmod " + pick("0755", "0700", "0750") + ", " + path(),
			"unlink " + path(), "rmdir " + path(), "truncate " + path() + ", 3", `!system("rm", "-rf", ` + path() + ")",
		}
		if building {
			operations = operations[:4]
		}
		program += "print((" + pick(operations...) + ") ? 1 : 0);\n"
	}
	return program
}

func TestADraftGivesTheSameTreeAsWorkingDirectly(t *testing.T) {
	for seed := range rounds(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := newWorld(t)
			program(t, "git")
			random := rand.New(rand.NewPCG(uint64(seed), 15))
			perl := func(folder, operations string) string {
				cmd := w.host(program(t, "perl"), "-e", operations)
				cmd.Dir = w.path(folder)
				return w.finish(cmd).succeeds().stdout
			}
			perl(".", randomOperations(random, 60, true))
			w.sh("cp -a . ../direct")
			d := w.draft()
			for range 2 {
				for range 2 {
					operations := randomOperations(random, 30, false)
					w.run(d.flags, "perl", "-e", operations).want(0, perl("../direct", operations))
				}
				if random.IntN(2) == 0 {
					tag := fmt.Sprint("tag", random.Uint32())
					d.carrel("checkpoint", tag).succeeds()
					w.run(d.flags, "perl", "-e", randomOperations(random, 30, false)).succeeds()
					d.carrel("rollback", tag).succeeds()
				}
				w.file("../patch", d.carrel("diff").succeeds().stdout)
				// No patch can remove an empty folder, and git would not put a file in place of one that holds any.
				w.sh("rm -rf ../patched; cp -a . ../patched; find ../patched -mindepth 1 -type d -empty -delete")
				w.sh("cd ../patched; git apply --allow-empty --whitespace=nowarn ../patch")
				// git keeps no folders, and no mode but the executable bit.
				const asGitSees = `
					find . -type l -printf '%p %l\n' -o -type f -exec cksum {} + -perm -100 -print | sort`
				w.prints("cd ../patched"+asGitSees, w.sh("cd ../direct"+asGitSees))

				d.carrel("apply").succeeds()
				w.wantTree(".", w.listTree("../direct"))
				d.hasChanges()
			}
		})
	}
}
