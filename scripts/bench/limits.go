//go:build linux

package main

func (b *bench) limits() {
	contestants := []contestant{
		b.carrelWith("no limits", agentProfile),
		b.carrelWith("limits", agentProfile+
			"limits: {memory: 2GiB, processes: 512, time: 30m, tmp: 1GiB, file_size: 1GiB}\n"),
	}
	title := "Median time to run `true`, with the limits that this user can have"
	printRatios(title, "ms", contestants, inTurns(contestants, b.runs/3+1, timeTrue))
}
