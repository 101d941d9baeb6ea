package transfer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/internal/errcode"
)

// A command is shell code for the guest: all that it runs but rsync.
type command struct {
	purpose string // finishes "cannot ..."
	program string // that is blamed if it fails
	script  string
	args    []string
	input   string
	// work is how long it may need, on top of the silence limit, before it speaks.
	work time.Duration
}

// errEnough stops the reading of an answer that has outgrown its budget.
var errEnough = errors.New("the guest says far more than it should")

// A budget is the memory that the guest's answer may still take up, in bytes.
type budget int

// budgetFor leaves room for so many of the host's files, and for as many of the
// guest's own as a pull would take.
func budgetFor(files int) budget { return budget(256 * (2*files + DefaultLimits().Files)) }

func (b *budget) spend(text string) error {
	if *b -= budget(max(len(text), 256)); *b < 0 {
		return errEnough
	}
	return nil
}

// ask runs c in the guest, and has read take in its output.
func (s *session) ask(ctx context.Context, c command, read func(io.Reader) error) error {
	var moved atomic.Int64
	ctx, stop := s.watch(ctx, &moved, c.work, func() error { return nil })
	defer stop()
	var (
		stdin    io.Reader
		stderr   stderrHead
		status   int
		runErr   error
		finished = make(chan struct{})
	)
	if c.input != "" {
		stdin = countingReader{strings.NewReader(c.input), &moved}
	}
	r, w := io.Pipe()
	go func() {
		defer close(finished)
		defer w.Close()
		status, runErr = s.remote.Run(ctx, append([]string{"sh", "-c", c.script, "sh"}, c.args...), stdin, countingWriter{w, &moved}, &stderr)
	}()
	readErr := read(r)
	cause := context.Cause(ctx)
	if readErr != nil {
		stop()
	}
	_ = r.Close()
	<-finished

	switch {
	case cause != nil:
		return cause
	case readErr != nil && (runErr == nil || !errors.Is(readErr, io.ErrUnexpectedEOF)):
		return readErr
	case runErr != nil:
		return fmt.Errorf("%s: %w", c.purpose, runErr)
	case status != 0:
		return errcode.Exited(fmt.Errorf("cannot %s: %w", c.purpose, guestFailure(c.program, status, &stderr)), status)
	}
	return nil
}

// askForLines hands visit each line of c's output. Lines end in NUL.
func (s *session) askForLines(ctx context.Context, c command, room budget, visit func(line string)) error {
	return s.ask(ctx, c, func(r io.Reader) error {
		in := bufio.NewReaderSize(r, 64<<10)
		for {
			raw, err := in.ReadSlice(0)
			if err == io.EOF {
				return nil
			}
			line := string(raw)
			if err := errors.Join(err, room.spend(line)); err != nil {
				return err
			}
			visit(line[:len(line)-1])
		}
	})
}

// tell runs a command that has nothing to say.
func (s *session) tell(ctx context.Context, c command) error {
	return s.askForLines(ctx, c, 0, nil)
}

// forXargs lists names as `xargs -0` reads them, so that none looks like an option.
func forXargs(names []string) string {
	var list strings.Builder
	for _, name := range names {
		list.WriteString("./" + name + "\x00")
	}
	return list.String()
}

// quote makes text one word of shell code.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// timeFor is ample for a slow guest to handle so many files, and read so many bytes.
func timeFor(files int, bytes int64) time.Duration {
	return time.Duration(files)*5*time.Millisecond + time.Duration(bytes>>24)*time.Second
}

// guestDigests returns the SHA-256 of those of the named files in dir that the
// guest can read. They should come to no more than size.
func (s *session) guestDigests(ctx context.Context, dir string, names []string, size int64) (map[string]string, error) {
	const someFailed = 123 // from xargs
	sums := map[string]string{}
	if len(names) == 0 {
		return sums, nil
	}
	err := s.askForLines(ctx, command{
		purpose: "compare the files in " + dir, program: "sha256sum",
		script: `cd "$1" && exec xargs -0 sha256sum -z`, args: []string{dir},
		input: forXargs(names), work: timeFor(len(names), size),
	}, budgetFor(len(names)), func(line string) {
		sum, name, _ := strings.Cut(line, "  ./")
		sums[name] = sum
	})
	if errcode.ExitStatus(err) == someFailed {
		err = nil
	}
	return sums, err
}
