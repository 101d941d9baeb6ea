package dashboard

import (
	"context"
	_ "embed"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/paddock/paddock/internal/bench/format"
)

//go:embed testdata/inspect.js
var inspect string

// view is what inspect.js finds.
type view struct {
	Text    string   `json:"text"`
	Dark    bool     `json:"dark"`
	Faint   []string `json:"faint"` // below WCAG's contrast of 4.5
	TooWide []string `json:"tooWide"`
	Foreign []string `json:"foreign"` // elements that run or load something
	Images  []int    `json:"images"`
	Plots   []struct {
		Dots   []float64 `json:"dots"`
		Rings  []float64 `json:"rings"`
		Median float64   `json:"median"`
		From   float64   `json:"from"`
		To     float64   `json:"to"`
	} `json:"plots"`
}

type browser struct{ tab context.Context }

// open shows a page in a Chromium that has no network at all.
func open(t *testing.T, html string) browser {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
			cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
		}))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatalf("start Chromium, which needs root for its namespace: %v", err)
	}
	// Not from a file: Ubuntu's Chromium is a snap, with a /tmp of its own.
	frame := cdp.FrameID(chromedp.FromContext(ctx).Target.TargetID)
	if _, err := chromedp.Call(ctx, cdppage.SetDocumentContent, cdppage.SetDocumentContentParams{FrameID: frame, HTML: html}); err != nil {
		t.Fatal(err)
	}
	return browser{ctx}
}

func do[T any](t *testing.T, b browser, action chromedp.Action[T]) T {
	t.Helper()
	value, err := chromedp.Run(b.tab, action)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// follow clicks the visible link to an id.
func (b browser) follow(t *testing.T, id string) view {
	t.Helper()
	do(t, b, chromedp.Evaluate[bool](fmt.Sprintf(`new Promise((moved) => {
		onhashchange = () => moved(true);
		[...document.querySelectorAll('a[href="#%s"]')].find((a) => a.checkVisibility()).click()
	})`, id), chromedp.EvalAwaitPromise))
	return b.look(t)
}

func (b browser) look(t *testing.T) view { return do(t, b, chromedp.Evaluate[view](inspect)) }

func (v view) want(t *testing.T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(v.Text, part) {
			t.Errorf("%q is not shown in:\n%s", part, v.Text)
		}
	}
}

func near(a, b float64) bool { return math.Abs(a-b) < 1.5 }

func TestTwoHundredMetricsInChromium(t *testing.T) {
	b := open(t, Render(manyMetrics(t)))
	do(t, b, chromedp.EmulateViewport(1280, 800))
	v := b.look(t)
	v.want(t, "198 with no change shown")
	if slower := strings.Index(v.Text, "Case150-8"); len(v.Plots) != 4 || slower < 0 || slower > strings.Index(v.Text, "Case20-8") || len(v.Faint)+len(v.TooWide) > 0 {
		t.Errorf("%d plots; too faint: %q; too wide: %q; in:\n%s", len(v.Plots), v.Faint, v.TooWide, v.Text)
	}
	if err := os.WriteFile(filepath.Join(t.ArtifactDir(), "wide.png"), do(t, b, chromedp.FullScreenshot(100)), 0o644); err != nil {
		t.Error(err)
	}
	do(t, b, chromedp.Evaluate[bool](`document.querySelector('.rest summary').click(), true`))
	if plots := b.look(t).Plots; len(plots) != 400 {
		t.Errorf("unfolded, there are %d plots", len(plots))
	}
}

// With -artifacts it keeps its screenshots.
func TestInChromium(t *testing.T) {
	b := open(t, Render(fixture(t)))
	do(t, b, chromedp.EmulateViewport(1280, 800))

	t.Run("the newest run shows first", func(t *testing.T) {
		v := b.look(t)
		v.want(t, "emulated guest", "simd-scanner", "2 improvements", "2 regressions", "-26.2%", "410.5 µs/op", "402.0 to 431.0 µs/op, n=6",
			"\n250\n", "+10.5% to +18.4%", "x86_64", "touches frozen files")
		if strings.Contains(v.Text, "alert") || strings.Contains(v.Text, "output of") {
			t.Errorf("another run or a log is open:\n%s", v.Text)
		}
	})

	t.Run("every sample lies at its value", func(t *testing.T) {
		plots := b.look(t).Plots
		if len(plots) != 3*len(timings) {
			t.Fatalf("there are %d plots", len(plots))
		}
		// Two dots of the baseline fix the scale for every trial.
		first, base := plots[0].Dots, timings[0]
		perUnit := (first[2] - first[5]) / (base[2] - base[5])
		at := func(value float64) float64 { return first[5] + (value-base[5])*perUnit }
		for i, samples := range timings {
			if i == len(timings)-1 {
				samples = slices.Concat(samples, samples[:2])
				if want := scaled(slices.Concat(base, base[:2]), at); !slices.EqualFunc(plots[i].Rings, want, near) {
					t.Errorf("its pairs are drawn at %.0f, want %.0f", plots[i].Rings, want)
				}
			}
			got := append(plots[i].Dots, plots[i].Median, plots[i].From, plots[i].To)
			want := scaled(append(slices.Clone(samples), format.Median(samples), slices.Min(samples), slices.Max(samples)), at)
			if perUnit < 1 || !slices.EqualFunc(got, want, near) {
				t.Errorf("trial %d is drawn at %.0f, want %.0f", i+1, got, want)
			}
		}
	})

	t.Run("a candidate leads to its trial", func(t *testing.T) {
		v := b.follow(t, "trial_parser_2")
		v.want(t, "output of simd-scanner", "www.example.com", "198.51.100.10:443", "plot.png")
		if !slices.Equal(v.Images, []int{48}) {
			t.Errorf("the images have the widths %v", v.Images)
		}
	})

	t.Run("a runner's text stays text", func(t *testing.T) {
		b.follow(t, "run_hostile")
		v := b.follow(t, "trial_hostile_3")
		if v.want(t, "output of "+markup+": "+markup, "Caution: "+markup); len(v.Foreign) > 0 {
			t.Errorf("the page has %q", v.Foreign)
		}
	})

	for _, run := range []string{"parser", "hostile"} {
		b.follow(t, "run_"+run)
		for _, look := range []struct {
			scheme string
			width  int64
		}{{"light", 1280}, {"dark", 1280}, {"light", 960}, {"dark", 390}} {
			name := fmt.Sprintf("%s-%s-%d", run, look.scheme, look.width)
			t.Run(name, func(t *testing.T) {
				media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}}
				if _, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, media); err != nil {
					t.Fatal(err)
				}
				do(t, b, chromedp.EmulateViewport(look.width, 800))
				if v := b.look(t); v.Dark != (look.scheme == "dark") || len(v.Faint)+len(v.TooWide) > 0 {
					t.Errorf("dark is %v; too faint: %q; too wide: %q", v.Dark, v.Faint, v.TooWide)
				}
				if err := os.WriteFile(filepath.Join(t.ArtifactDir(), name+".png"), do(t, b, chromedp.FullScreenshot(100)), 0o644); err != nil {
					t.Error(err)
				}
			})
		}
	}
}
