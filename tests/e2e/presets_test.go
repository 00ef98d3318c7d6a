package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestProgramsInThePersistentHomeAreFoundOnPath(t *testing.T) {
	w := newWorld(t)
	w.file("../kept/tools/bin/cat", "#!/bin/sh\necho kept")
	const home = "home: ../kept\n" + writesWorkspace
	flags := w.profile(home + "env: {path: [~/tools/bin]}")
	w.run(w.profile(home), "cat").want(0, "")
	w.run(flags, "cat").want(0, "kept\n").saysNothing()
	w.run(flags, "-c", "cat").want(0, "kept\n")
	w.stay(flags...).exec("cat").want(0, "kept\n")

	// It comes before a PATH of env.set too, and grants nothing.
	hidden := filepath.Dir(w.file("../hidden/cat", "#!/bin/sh\necho hidden"))
	flags = w.profile(writesWorkspace+"env: {path: [%s], set: {PATH: /usr/bin:/bin}}", hidden)
	w.run(flags, "-c", "cat; echo $PATH").want(0, hidden+":/usr/bin:/bin\n")
	w.refuses(w.profile(writesWorkspace+"env: {path: ['/a:/b']}"), "env.path", "colon")
}

func TestAPrivateFolder(t *testing.T) {
	w := newWorld(t)
	hosts := w.file("../run/hosts", "the host's")
	folder := filepath.Dir(hosts)
	const private = "filesystem: {write: [.], private: [%s]}"
	flags := w.profile(private, folder)
	if !mounts.present() {
		w.refuses(flags, "filesystem.private", "no mounts", "$TMPDIR")
		w.refuses(append(flags, "--dry-run"), "filesystem.private", "no mounts")
		return
	}
	w.probes(nil, steps{"write " + folder + "/new", absent})
	w.probes(flags, steps{"read " + hosts, absent, "write " + folder + "/new", "ok"})
	w.probes(flags, steps{"list " + folder, ""})
	w.probesOutside(steps{"list " + folder, "hosts"})
	w.refuses(w.profile(private, "build"), "filesystem.private", "exists inside already")
	w.refuses(w.profile(private, w.root), "filesystem.private", "since it holds")
}

func TestGlobalNpmInstallsAreKept(t *testing.T) {
	w := newWorld(t)
	program(t, "npm")
	w.file("tool.tgz", w.tarOf(map[string]string{
		"package/package.json": `{"name": "tool", "version": "1.0.0", "bin": "cli.js"}`,
		"package/cli.js":       "#!/usr/bin/env node\nconsole.log('installed')",
	}))
	flags := w.profile("extends: [default, npm-global]\nhome: ../kept")
	w.run(flags, "tool").want(127, "")
	w.run(flags, "npm", "install", "--global", "--silent", "--offline", "./tool.tgz").want(0, "")
	w.run(flags, "tool").want(0, "installed\n")
}

func TestAPostgreSQLServerInside(t *testing.T) {
	w := newWorld(t)
	w.needs(mounts)
	w.needsIsolation() // for the ordinary user's account
	asUser := func(flags []string, script string) result {
		cmd := w.command(flags, "-c", "PATH="+filepath.Dir(program(t, "initdb"))+":$PATH; "+script)
		if os.Getuid() == 0 { // PostgreSQL refuses root
			check(t, os.Chmod(w.root, 0o755))
			check(t, os.Chown(w.workspace, ordinaryUser, ordinaryUser))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinaryUser, Gid: ordinaryUser}}
		}
		return w.finish(cmd)
	}
	asUser([]string{"-p", "postgresql"}, `initdb --no-sync -A trust -D db >/dev/null &&
		pg_ctl -s -D db -o -F -l log start && psql -Atc 'select 6*7' postgres && pg_ctl -s -D db stop`).want(0, "42\n")
	asUser(nil, "postgres -D db").want(1, "").says("could not create lock file", "/var/run/postgresql")
}
