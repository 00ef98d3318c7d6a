//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// The kernel frees a namespace after its last process is gone. That work must not land on the next contestant.
const settle = 20 * time.Millisecond

func timed(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

func timeTrue(c contestant) time.Duration { return timeStart(c, "true") }

func timeStart(c contestant, program string) time.Duration {
	time.Sleep(settle)
	return timed(func() { check(c.command(program).Run()) })
}

func timeCommand(args ...string) func(contestant) time.Duration {
	return func(c contestant) time.Duration {
		cmd := c.command(args...)
		cmd.Stderr = nil // drafts say after each run what has changed
		return timed(func() { check(cmd.Run()) })
	}
}

// timeReported is for a client that times itself, and prints the result.
func timeReported(job string) func(contestant) time.Duration {
	return func(c contestant) time.Duration {
		return must(time.ParseDuration(string(must(c.command(job).Output()))))
	}
}

// inTurns measures each contestant once a round, starting with another each
// time, and returns the medians.
func inTurns(contestants []contestant, rounds int, measure func(contestant) time.Duration) []float64 {
	samples := make([][]time.Duration, len(contestants))
	for round := range rounds {
		for turn := range contestants {
			if i := (round + turn) % len(contestants); round%contestants[i].every == 0 {
				samples[i] = append(samples[i], measure(contestants[i]))
			}
		}
	}
	medians := make([]float64, len(samples))
	for i, times := range samples {
		medians[i] = median(times).Seconds() * 1000
	}
	return medians
}

func median[T cmp.Ordered](samples []T) T {
	slices.Sort(samples)
	return samples[len(samples)/2]
}

func printRatios(title, unit string, contestants []contestant, values []float64) {
	fmt.Println(title)
	for i, c := range contestants {
		fmt.Printf("  %-28s %9.2f %-3s %7.2fx\n", c.name, values[i], unit, values[i]/values[0])
	}
}
