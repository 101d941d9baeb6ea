package transfer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/errcode"
)

// A history says what pushes last left at each path, and so tells the guest's own
// work from an old copy of the host's.
//
// It is a file in the guest, so that it serves whoever pushes, and goes wherever
// /work goes. A guest that tampers with it can hurt only its own files. Without
// an entry, a file is taken for the guest's own.
type history struct {
	entries map[string]pushed // by path
	// outdated counts the lines that a later one has overruled.
	outdated int
	// interrupted says that the same push broke off, and left things unsorted.
	interrupted bool
}

// pushed is one line of a history. The file has these fields and the absolute
// path, with spaces between them and a NUL at the end.
type pushed struct {
	written     time.Time // the line, by the guest's clock
	hostChanged int64     // the ctime of the host's file, in nanoseconds
	size        int64
	perm        fs.FileMode
	sum         string // a file's SHA-256, or a link's linkSum
}

// historyPath has the format's version in it, so that no release misreads another's.
func historyPath(dir string) string { return path.Join(homeOf(dir), ".paddock-pushed-1") }

func linkSum(target string) string { return fmt.Sprintf("link:%x", sha256.Sum256([]byte(target))) }

// readHistory fetches the lines for all that is at or below tops.
func (p *push) readHistory(ctx context.Context, tops []string) (history, error) {
	const mark = "interrupted"
	read := command{
		purpose: "read " + historyPath(p.Dir), program: "grep",
		script: `[ ! -d "$1" ] || printf '` + mark + `\0'; shift; LC_ALL=C exec grep -azsF "$@"`,
		args:   []string{p.aside.unsorted},
	}
	for _, top := range tops {
		read.args = append(read.args, "-e", " "+path.Join(p.Dir, top))
	}
	read.args = append(read.args, historyPath(p.Dir))

	h := history{entries: map[string]pushed{}}
	err := p.askForLines(ctx, read, 2*budgetFor(len(p.items)), func(line string) {
		h.interrupted = h.interrupted || line == mark
		whole, entry, ok := parseHistoryLine(line)
		if name, inside := strings.CutPrefix(whole, strings.TrimSuffix(p.Dir, "/")+"/"); ok && inside {
			if _, known := h.entries[name]; known {
				h.outdated++
			}
			h.entries[name] = entry
		}
	})
	if errors.Is(err, errEnough) || errcode.ExitStatus(err) != 0 {
		err = nil // grep fails if it finds nothing, and what is missing only means that more is kept
	}
	return h, err
}

func parseHistoryLine(line string) (name string, p pushed, ok bool) {
	fields := strings.SplitN(line, " ", 6)
	if len(fields) != 6 {
		return "", p, false
	}
	written, errWritten := strconv.ParseInt(fields[0], 10, 64)
	hostChanged, errChanged := strconv.ParseInt(fields[1], 10, 64)
	size, errSize := strconv.ParseInt(fields[2], 10, 64)
	perm, errPerm := strconv.ParseUint(fields[3], 8, 9)
	p = pushed{time.Unix(0, written), hostChanged, size, fs.FileMode(perm), fields[4]}
	return fields[5], p, errors.Join(errWritten, errChanged, errSize, errPerm) == nil
}

// sum is what the history is to say of the item, or "" if it has nothing to say.
func (it *item) sum() string {
	if it.kind == link {
		return linkSum(it.target)
	}
	return it.hashed.SHA256
}

// historyUpdate adds what the guest is now known to have. A failure only means
// that the next push compares contents.
func (p *push) historyUpdate() command {
	var lines strings.Builder
	for _, it := range slices.Concat(p.changed, p.verified) {
		if sum := it.sum(); sum != "" && !it.unsettled {
			fmt.Fprintf(&lines, "%d %d %o %s %s\x00", it.changed.UnixNano(), it.hashed.Size, it.perm, sum, path.Join(p.Dir, it.path))
		}
	}
	file := quote(historyPath(p.Dir))
	script := `export LC_ALL=C; sed -z "s/^/$(date +%s%N) /" >>` + file
	if p.history.outdated > len(p.history.entries)+100 {
		// Of the lines for one path, the newest stays.
		script += `; sort -zs -k1,1nr ` + file + ` | sort -zsu -t' ' -k6 -o ` + file
	}
	return command{script: script + "; ", input: lines.String(), work: timeFor(p.history.outdated, 0)}
}
