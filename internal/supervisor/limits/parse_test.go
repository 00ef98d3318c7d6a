package limits

import (
	"strings"
	"testing"

	"github.com/carrel-sandbox/carrel/profiles"
)

func TestParse(t *testing.T) {
	const refused = 0
	for key, cases := range map[Key]map[string]int64{
		Memory: {
			"2GiB": 2 << 30, "2 gib": 2 << 30, "2G": 2 << 30, "2Gi": 2 << 30, "2GB": 2e9,
			"1.5GiB": 3 << 29, "8388608": 8 << 20, "1TiB": 1 << 40,
			"512": refused, "GiB": refused, "-1GiB": refused, "1e9": refused,
			"1.2.3G": refused, "2GiBs": refused, "2Ä": refused,
			"99999999TiB": refused, "NaN": refused, "inf": refused, strings.Repeat("9", 400): refused,
		},
		Processes: {"1": 1, "512": 512, "0": refused, "1.5": refused, "-1": refused, "1k": refused, "4000001": refused},
		CPUs: {
			"1.5": 1.5e9, "0.01": 1e7, "500m": 5e8, "0": refused, "0.001": refused, "50%": refused,
			strings.Repeat("9", 400) + "x": refused,
		},
		Time: {
			"30m": 1800e9, "1h30m": 5400e9, "250ms": 250e6, "2d": 172800e9,
			"30": refused, "0s": refused, "-1s": refused, "9999999d": refused,
		},
		Tmp:      {"64KiB": 64 << 10, "1KiB": refused},
		FileSize: {"1": 1, "10kB": 1e4, "0": refused, " ": refused},
	} {
		for text, want := range cases {
			var written profiles.Limits
			map[Key]*profiles.Text{
				Memory: &written.Memory, Processes: &written.Processes, CPUs: &written.CPUs,
				Time: &written.Time, Tmp: &written.Tmp, FileSize: &written.FileSize,
			}[key].Value = text
			set, err := Parse(written)
			if want == refused && (err == nil || !strings.HasPrefix(err.Error(), "limits."+string(key)+": ")) ||
				want != refused && (len(set) != 1 || set[0].Key != key || set[0].Amount != want) {
				t.Errorf("%s: %q gave %v and %v, want %d", key, text, set, err, want)
			}
		}
	}
}
