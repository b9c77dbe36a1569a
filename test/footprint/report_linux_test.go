package footprint

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
)

type report []*row

type row struct {
	Name  string  `json:"name"`
	Lite  figure  `json:"lite"`
	Stock figure  `json:"stock"`
	Ratio float64 `json:"ratio"` // of the medians; 0 if stock's is
}

type figure struct {
	Median float64   `json:"median"`
	Rounds []float64 `json:"rounds"`
}

func (f *figure) add(value float64) {
	f.Rounds = append(f.Rounds, value)
	sorted, n := slices.Sorted(slices.Values(f.Rounds)), len(f.Rounds)
	f.Median = (sorted[(n-1)/2] + sorted[n/2]) / 2
}

func (f figure) String() string {
	return fmt.Sprintf("%s (%s–%s)", number(f.Median), number(slices.Min(f.Rounds)), number(slices.Max(f.Rounds)))
}

func number(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func (r *report) row(name string) *row {
	i := slices.IndexFunc(*r, func(w *row) bool { return w.Name == name })
	if i < 0 {
		i, *r = len(*r), append(*r, &row{Name: name})
	}
	return (*r)[i]
}

// write prints the table, and writes the JSON and the chart.
func (r report) write(b *testing.B, dir string) {
	fmt.Print("\n| Median (range) | lite | stock | ratio |\n|---|---|---|---|\n")
	for _, w := range r {
		if w.Stock.Median != 0 {
			w.Ratio = w.Lite.Median / w.Stock.Median
		}
		fmt.Printf("| %s | %v | %v | %.2f |\n", w.Name, w.Lite, w.Stock, w.Ratio)
	}
	data := h.Must(json.MarshalIndent(r, "", "  "))
	fmt.Println("\nwrote", h.WriteFile(b, filepath.Join(dir, "footprint.json"), string(data)+"\n"))
	fmt.Println("wrote", h.WriteFile(b, filepath.Join(dir, "footprint.svg"), r.chart()))
}

// chart draws start time, memory and CPU, each as a share of stock's.
func (r report) chart() string {
	const left, full, step = 250, 400, 24
	var bars strings.Builder
	y := 36
	for _, w := range r {
		name, unit, _ := strings.Cut(w.Name, " (")
		if !slices.Contains([]string{"s)", "MiB)", "% of a core)"}, unit) {
			continue
		}
		width := min(w.Ratio, 1.15) * full
		fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y+13, name)
		fmt.Fprintf(&bars, `<rect x="%d" y="%d" width="%d" height="16" fill="#e2e5e9"/>`, left, y, full)
		fmt.Fprintf(&bars, `<rect x="%d" y="%d" width="%.0f" height="16" fill="#326ce5"/>`, left, y, width)
		fmt.Fprintf(&bars, `<text x="%.0f" y="%d">%.0f %%</text>`+"\n", left+width+6, y+13, 100*w.Ratio)
		y += step
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="770" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="22" font-weight="bold">lite's cost as a share of stock's; shorter is better</text>
%s</svg>
`, y+8, left, &bars)
}
