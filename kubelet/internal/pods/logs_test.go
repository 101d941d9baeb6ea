package pods

import (
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/sandbox"
)

func TestLinesAreChosenAndGivenTimes(t *testing.T) {
	const output = "one\n\ntwo\nthree"
	times := marks{{0, at(0).UnixNano()}, {6, at(10).UnixNano()}}
	for want, opts := range map[string]LogOptions{
		output: {Tail: new(5)}, "": {Tail: new(0)}, "\ntwo\nthree": {Tail: new(3)}, "three": {Since: at(5)},
		"2026-01-01T00:00:00.000000000Z two\n2026-01-01T00:00:10.000000000Z three": {Tail: new(2), Timestamps: true},
	} {
		var got strings.Builder
		must.Do(t, (&lineWriter{LogOptions: opts, to: &got, timeOf: times.at}).writeTail([]byte(output)))
		if got.String() != want {
			t.Errorf("got %q, want %q", &got, want)
		}
	}
}

func TestLinesDoNotDependOnHowOutputArrives(t *testing.T) {
	random, output := rand.New(rand.NewPCG(1, 2)), []byte(strings.Repeat("a line\n\nanother\n", 9))
	write := func(most int) string {
		var got strings.Builder
		w := &lineWriter{LogOptions: LogOptions{Timestamps: true, Since: at(30)}, to: &got, timeOf: func(offset uint64) time.Time { return at(int(offset)) }}
		for rest := output; len(rest) > 0; {
			rest = rest[must.Get(w.Write(rest[:min(len(rest), 1+random.IntN(most))])):]
		}
		return got.String()
	}
	want := write(1)
	for range 100 {
		if got := write(40); got != want || !strings.HasPrefix(got, "2026-01-01T00:00:32.000000000Z a line\n") {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestMarksOutliveATornWrite(t *testing.T) {
	m := marker{file: must.Get(os.Create(t.TempDir() + "/times"))}
	defer m.file.Close()
	for range 2 {
		must.Get(m.Write([]byte("first")))
		m.last = m.last.Add(time.Hour) // however slow this test is, it is too soon for another
		must.Get(m.Write([]byte("next")))
		m.last = time.Time{}
	}
	must.Get(m.file.WriteString("torn"))
	if got := readMarks(m.file.Name()); len(got) != 2 || got[1].Offset != 9 || got.at(8).UnixNano() != got[0].Nanos {
		t.Errorf("got %v", got)
	}
}

func TestRefusalsAreToldAtABoundedRate(t *testing.T) {
	r, told := newRefusals(), []string{}
	for tenth := range 3001 { // five minutes
		record := sandbox.Record{Kind: sandbox.KindConnection, Dst: netip.MustParseAddr("192.0.2.1"), Port: 22, Proto: "tcp", Rule: "reserved"}
		if message, ok := r.note(record, began.Add(time.Duration(tenth)*time.Second/10)); ok {
			told = append(told, message)
		}
	}
	if len(told) < 9 || len(told) > 10 || told[0] != "Refused 192.0.2.1 port 22/tcp (reserved)" || !strings.Contains(told[5], ", and 59") {
		t.Errorf("got %q", told)
	}
}

func TestAGuestsWordsStayText(t *testing.T) {
	if got := line("\x1b[2J\n" + strings.Repeat("é", 5000)); !strings.HasPrefix(got, `\x1b[2J\n`) || len([]rune(got)) != 1000 {
		t.Errorf("got %.40q, of %d bytes", got, len(got))
	}
}
