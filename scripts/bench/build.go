//go:build linux

package main

import (
	"fmt"
	"strings"
)

const buildTitle = "Median time to build a C library of 20 files, start included"

// buildCommand writes many small files to compile, which is the kind of build that opens the most.
func (b *bench) buildCommand() []string {
	const files, functions = 20, 5
	for i := range files {
		var source strings.Builder
		source.WriteString("#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n")
		for j := range functions {
			fmt.Fprintf(&source, "int f%d_%d(char *s) { int n = 0; "+
				"while (*s) n = n * %d + atoi(s++); return printf(\"%%d\", n); }\n", i, j, j+2)
		}
		b.write(fmt.Sprintf("workspace/%d.c", i), source.String())
	}
	return []string{"cc", "-O2", "-shared", "-fPIC", "-o", "library.so", "@" + b.sources(files)}
}

func (b *bench) build() {
	contestants := []contestant{
		{"outside", nil, 1},
		b.carrelWith("native", agentProfile),
		b.carrelWith("landlock", agentProfile, "--backend", "landlock", "--weak"),
		b.carrelWith("native, with --trace", agentProfile, "--trace"),
	}
	printRatios(buildTitle, "ms", contestants, inTurns(contestants, 7, timeCommand(b.buildCommand()...)))
}

func (b *bench) sources(count int) string {
	var names strings.Builder
	for i := range count {
		fmt.Fprintf(&names, "%d.c\n", i)
	}
	return b.write("workspace/sources", names.String())
}
