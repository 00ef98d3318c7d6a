package limits

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/carrel-sandbox/carrel/profiles"
)

const (
	// maxAmount keeps every sum of amounts within an int64.
	maxAmount = 1 << 60
	// The kernel's own bounds are 2^22 tasks, and 1 ms of CPU time in each period.
	maxProcesses     = 4_000_000
	minCPUs, maxCPUs = 0.01, 100_000
)

// Parse returns the limits that are set.
func Parse(written profiles.Limits) ([]Limit, error) {
	var set []Limit
	for _, key := range []struct {
		name     Key
		setting  profiles.Text
		parse    func(string) float64
		min, max float64
		want     string
	}{
		{Memory, written.Memory, size, 4 << 20, maxAmount, "a size of 4MiB or more, such as 512MiB or 2GiB"},
		{Processes, written.Processes, count, 1, maxProcesses, "a whole number from 1 to 4000000, such as 512"},
		{CPUs, written.CPUs, cpuTime, minCPUs * 1e9, maxCPUs * 1e9, "a number from 0.01 to 100000, such as 1.5"},
		{Time, written.Time, duration, 1e6, maxAmount, "a duration of 1ms or more, such as 90s, 30m or 2d"},
		{Tmp, written.Tmp, size, 64 << 10, maxAmount, "a size of 64KiB or more, such as 512MiB or 2GiB"},
		{FileSize, written.FileSize, size, 1, maxAmount, "a size of 1 byte or more, such as 512MiB or 2GiB"},
	} {
		if key.setting == (profiles.Text{}) {
			continue
		}
		key.setting.Origin.Key = cmp.Or(key.setting.Origin.Key, "limits."+string(key.name))
		amount := key.parse(strings.TrimSpace(key.setting.Value))
		if math.IsNaN(amount) || amount < key.min || amount > key.max {
			return nil, key.setting.Origin.Errorf("%.40q is not a limit; write %s, or leave the key out",
				key.setting.Value, key.want)
		}
		set = append(set, Limit{key.name, int64(math.Round(amount)), key.setting})
	}
	return set, nil
}

// split separates a decimal number from its unit. Like each parser here, it returns 0 for bad input.
func split(text string) (number float64, unit string) {
	unit = strings.TrimLeft(text, "0123456789.")
	number, _ = strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
	return number, strings.TrimSpace(unit)
}

// size takes 2G for 2GiB, as Docker and systemd do.
func size(text string) float64 {
	number, unit := split(strings.ToLower(text))
	if unit == "" || unit == "b" {
		return number
	}
	power := float64(strings.IndexByte("kmgt", unit[0]) + 1)
	switch suffix := unit[1:]; {
	case power == 0:
	case suffix == "b":
		return number * math.Pow(1000, power)
	case suffix == "", suffix == "i", suffix == "ib":
		return number * math.Pow(1024, power)
	}
	return 0
}

func count(text string) float64 {
	number, _ := strconv.ParseUint(text, 10, 64)
	return float64(number)
}

// cpuTime also takes 500m for a half, as Kubernetes does.
func cpuTime(text string) float64 {
	number, unit := split(text)
	return number * map[string]float64{"": 1e9, "m": 1e6}[unit]
}

func duration(text string) float64 {
	if days, unit := split(text); unit == "d" {
		return days * float64(24*time.Hour)
	}
	length, _ := time.ParseDuration(text)
	return float64(length)
}
