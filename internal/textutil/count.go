package textutil

import "fmt"

// Count writes a number with its noun, whose plural must end in s.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Size writes a number of bytes in the largest unit that fits.
func Size(bytes int64) string {
	value := float64(bytes)
	unit := ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if value >= 1024 {
			value /= 1024
			unit = larger
		}
	}
	if unit == "" {
		return fmt.Sprintf("%d B", bytes)
	}
	return fmt.Sprintf("%.1f %s", value, unit)
}

// ShortSize is Size in at most five characters, for a column.
func ShortSize(bytes int64) string {
	value := float64(bytes)
	unit := "B"
	for _, larger := range []string{"K", "M", "G", "T", "P"} {
		if value >= 1000 {
			value /= 1024
			unit = larger
		}
	}
	if value < 10 && unit != "B" {
		return fmt.Sprintf("%.1f%s", value, unit)
	}
	return fmt.Sprintf("%.0f%s", value, unit)
}
