//go:build linux

package main

import (
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
)

// panel is one measurement of each contestant.
type panel struct {
	title, unit string
	contestants []contestant
	values      []float64
}

// chartAndPrint is printRatios for a measurement that the chart shows too.
func (b *bench) chartAndPrint(p panel) {
	b.panels = append(b.panels, p)
	printRatios(p.title, p.unit, p.contestants, p.values)
}

// drawChart writes the panels as SVG. The bars share one linear scale, from zero.
func drawChart(path string, panels []panel) error {
	const width, labels, longest, row = 720, 150, 470, 24
	var body strings.Builder
	y := 0
	for _, p := range panels {
		y += row + 6
		fmt.Fprintf(&body, `<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(p.title))
		for i, c := range p.contestants {
			colour, length := "#999", max(1, longest*p.values[i]/slices.Max(p.values))
			if strings.HasPrefix(c.name, "carrel") {
				colour = "#1a6fb5"
			}
			y += row
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`,
				labels-8, y, html.EscapeString(c.name))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/>`, labels, y-13, length, colour)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%.1f %s</text>`+"\n", labels+length+6, y, p.values[i], p.unit)
		}
		y += 8
	}
	svg := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" `+
		`font-family="sans-serif" font-size="14">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n%s</svg>\n", width, y+8, &body)
	return os.WriteFile(path, []byte(svg), 0o644)
}
