package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/paths"
)

// chronicleOfTraffic makes the chronicle of a guest "g": lookups and
// connections by turns, over a thousand hosts, every tenth connection denied.
func chronicleOfTraffic(t testing.TB, records int) paths.Guest {
	files := paths.Home(t.TempDir()).Guest("g")
	t.Setenv(paths.HomeVariable, string(files.Home))
	var batch []chronicle.Record
	for i := range records / 2 {
		host, addr := fmt.Sprintf("host-%d.example.com", i%1000), netip.AddrFrom4([4]byte{198, 51, 100, byte(i)})
		verdict := chronicle.Allow
		if i%10 == 9 {
			verdict = chronicle.Deny
		}
		batch = append(batch,
			chronicle.Record{Kind: chronicle.DNS, Verdict: chronicle.Allow, Host: host, Type: "A", Answers: []netip.Addr{addr}},
			chronicle.Record{Kind: chronicle.Connection, Verdict: verdict, Host: host, Proto: "tcp", Dst: addr, Port: 443, Rule: "internet"})
		if len(batch) == 1000 || i == records/2-1 {
			if err := chronicle.Append(files, batch...); err != nil {
				t.Fatal(err)
			}
			batch = batch[:0]
		}
	}
	return files
}

func TestLog(t *testing.T) {
	chronicleOfTraffic(t, 20)
	for _, c := range []struct {
		args          string
		status, lines int
		want          string
	}{
		{"g", 0, 20, "connection allow tcp  198.51.100.0:443 host-0.example.com"},
		{"g --denied --json", 0, 1, `"verdict":"deny","proto":"tcp","dst":"198.51.100.9","port":443,"rule":"internet","host":"host-9.example.com"`},
		{"g --kind DNS,exec --since 1h", 0, 10, "host-3.example.com is 198.51.100.3"},
		{"g --since 2999-01-01", 0, 0, ""},
		{"g --summary --denied", 0, 2, "443/tcp"},
		{"g --kind conection", exitUsage, 0, `--kind: "conection" is not one of connection, dns`},
		{"g --since soon", exitUsage, 0, `--since: "soon" is neither`},
		{"g --summary --follow", exitUsage, 0, "follow"},
		{"g --manifest 1", exitFailed, 0, `no manifest "1"`},
		{"other", exitFailed, 0, "no guest named other"},
	} {
		var stdout, stderr bytes.Buffer
		status := run(t.Context(), strings.Fields("log "+c.args), nil, &stdout, &stderr)
		if all := stdout.String() + stderr.String(); status != c.status || strings.Count(stdout.String(), "\n") != c.lines || !strings.Contains(all, c.want) {
			t.Errorf("log %s: status %d and\n%s\nwant status %d, %d lines and %q", c.args, status, all, c.status, c.lines, c.want)
		}
	}
}

func TestLogFollows(t *testing.T) {
	files := chronicleOfTraffic(t, 2)
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	output, stdout := io.Pipe()
	status := make(chan int, 1)
	go func() {
		defer stdout.Close()
		status <- run(ctx, strings.Fields("log g --follow --kind dns"), nil, stdout, os.Stderr)
	}()
	lines := bufio.NewReader(output)
	for _, want := range []string{"host-0.example.com", "later.example.com"} {
		if line, err := lines.ReadString('\n'); !strings.Contains(line, want) {
			t.Fatalf("got %q, %v; want %s", line, err, want)
		}
		if err := chronicle.Append(files, chronicle.Record{Kind: chronicle.DNS, Host: "later.example.com"}); err != nil {
			t.Fatal(err)
		}
	}
	interrupt()
	io.Copy(io.Discard, lines)
	if got := <-status; got != 0 {
		t.Errorf("an interrupt ended it with status %d", got)
	}
}

// peakDuring returns the most memory that this process holds while f runs.
func peakDuring(t testing.TB, f func()) bytesize.Size {
	debug.FreeOSMemory()
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil { // resets the peak
		t.Fatal(err)
	}
	f()
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		t.Fatal(err)
	}
	kib, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	return bytesize.Size(kib) * bytesize.KiB
}

func wantSmallSummary(t *testing.T, out io.Writer, flags ...string) {
	before := peakDuring(t, func() {}) // the race detector keeps what it used for earlier tests
	peak := peakDuring(t, func() {
		if status := run(t.Context(), append([]string{"log", "g", "--summary"}, flags...), nil, out, os.Stderr); status != 0 {
			t.Fatal("status", status)
		}
	})
	if t.Log("the peak is", peak, "from", before); peak > before+100*bytesize.MiB {
		t.Error("that is over 100 MiB more")
	}
}

func TestLong_SummaryOfAMillionRecords(t *testing.T) {
	chronicleOfTraffic(t, 1_000_000)
	var out bytes.Buffer
	wantSmallSummary(t, &out, "--json")
	var summary chronicle.Summary
	if err := json.Unmarshal(out.Bytes(), &summary); err != nil || len(summary.Hosts) != 1000 || summary.Lost != 0 {
		t.Fatalf("got %d hosts and %d lost, %v", len(summary.Hosts), summary.Lost, err)
	}
	for _, p := range summary.Hosts {
		if p.Allowed+p.Denied != 500 || p.Lookups != 500 || !p.First.Before(p.Last) {
			t.Fatalf("got %+v", p)
		}
	}
}

// A guest that tunnels through DNS makes up names as long as DNS can spell them.
func TestSummaryOfEndlessNames(t *testing.T) {
	files := chronicleOfTraffic(t, 0)
	for i := range 60 {
		batch := make([]chronicle.Record, 1000)
		for j := range batch {
			batch[j] = chronicle.Record{Kind: chronicle.DNS, Host: fmt.Sprint(strings.Repeat("x", 1000), i, ".", j)}
		}
		if err := chronicle.Append(files, batch...); err != nil {
			t.Fatal(err)
		}
	}
	wantSmallSummary(t, io.Discard)
	wantSmallSummary(t, io.Discard, "--json")
}

// BenchmarkLog reads a million records. The peak is that of the whole process.
func BenchmarkLog(b *testing.B) {
	chronicleOfTraffic(b, 1_000_000)
	for _, flag := range []string{"--summary", "--denied", "--json=false", "--json"} {
		b.Run(flag, func(b *testing.B) {
			peak := peakDuring(b, func() {
				for b.Loop() {
					if status := run(b.Context(), []string{"log", "g", flag}, nil, io.Discard, os.Stderr); status != 0 {
						b.Fatal("status", status)
					}
				}
			})
			b.ReportMetric(float64(peak)/float64(bytesize.MiB), "peak-MiB")
		})
	}
}
