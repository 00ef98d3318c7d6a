//go:build linux

package main

import (
	"fmt"
	"os"
)

// checkProfiles times `carrel check` on 1,000 profiles, each with a workspace and a home.
func (b *bench) checkProfiles() {
	const agents = 1000
	const own = "workdir: ../agents/${name}\nhome: ../homes/${name}\n" +
		"log: ../fleet.jsonl\nnetwork: {allow: [github.com]}\n"
	for i := range agents {
		check(os.MkdirAll(b.path(fmt.Sprint("agents/agent", i)), 0o700))
	}
	check(os.Mkdir(b.path("outbox"), 0o700))
	var contestants []contestant
	for i, kind := range []struct{ name, profile string }{
		{"all apart", "filesystem: {write: [.]}"},
		{"with presets and toolchains", "extends: [git, node, python]\nfilesystem: {write: [.]}"},
		{"all sharing one folder", "filesystem: {write: [., {path: ../../outbox, shared: true}]}"},
	} {
		folder := fmt.Sprint("fleet", i)
		check(os.Mkdir(b.path(folder), 0o700))
		for i := range agents {
			b.write(fmt.Sprintf("%s/agent%d.yaml", folder, i), own+kind.profile)
		}
		contestants = append(contestants, contestant{kind.name, []string{b.carrel, "check", b.path(folder)}, 1})
	}
	title := "Median time to check 1,000 profiles"
	printRatios(title, "ms", contestants, inTurns(contestants, 5, timeCommand()))
}
