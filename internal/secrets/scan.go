package secrets

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// A file is read through a window, which slides so that every position is
	// judged once with this much in sight on either side.
	windowSize = 256 << 10
	lookBehind = 64
	lookAhead  = 16 << 10 // holds the largest private key in use

	// maxFindings is the most that Scan reports for one file.
	maxFindings = 1000
)

var windows = sync.Pool{New: func() any { return new([windowSize]byte) }}

// A match is a credential inside a piece of text.
type match struct {
	at    int // where the detector first noticed it
	kind  Kind
	value []byte
}

// A detector yields the matches in text.
type detector func(text []byte) iter.Seq[match]

// Scan reports the credentials in one file, in order and each value once. The
// name is the file's path within the tree that is being sent: some files are
// credentials by name, and some folders hold only test fixtures.
//
// Scan uses constant memory, and does not look inside compressed data.
func Scan(name string, r io.Reader) ([]Finding, error) { return describe(name).scan(name, r, nil) }

// ScanFrom is Scan for a file that has the path source on this machine, which can
// tell more than its name: ~/.kube/config, sent by itself, is just "config".
func ScanFrom(source, name string, r io.Reader) ([]Finding, error) {
	if file := describe(source); file.is != "" || isGitSettings(source) {
		return file.scan(name, r, nil)
	}
	return Scan(name, r)
}

// scan calls judged, if that is set, with all findings so far after each window.
func (file description) scan(name string, r io.Reader, judged func([]Finding)) ([]Finding, error) {
	window := windows.Get().(*[windowSize]byte)
	defer windows.Put(window)

	found := findings{path: name, line: 1}
	for from, kept := 0, 0; len(found.list) < maxFindings; from, kept = lookBehind, lookBehind+lookAhead {
		n, err := fill(r, window[kept:])
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return nil, fmt.Errorf("scan %s: %w", name, err)
		}
		text := window[:kept+n]
		if from == 0 && isUTF16(text) {
			whole := io.MultiReader(bytes.NewReader(text), r)
			return file.scan(name, transform.NewReader(whole, unicode.BOMOverride(transform.Nop)), judged)
		}
		to := len(text)
		if !last {
			to -= lookAhead
		}
		found.collect(text, from, to, file.detectors)
		if from == 0 && len(found.list) == 0 && file.is != "" && saysSomething(text) {
			found.list = []Finding{{Path: name, Kind: file.is, Fingerprint: FingerprintOf(text)}}
		}
		if judged != nil {
			judged(found.list)
		}
		if last {
			break
		}
		copy(window[:], text[to-lookBehind:])
	}
	return found.list, nil
}

// isUTF16 goes by the byte order mark. Other files skip the decoder, which would
// copy them in small pieces.
func isUTF16(start []byte) bool {
	return bytes.HasPrefix(start, []byte{0xff, 0xfe}) || bytes.HasPrefix(start, []byte{0xfe, 0xff})
}

// fill reads until buf is full. Unlike io.ReadFull it keeps the end of the
// file apart from a reader's own io.ErrUnexpectedEOF.
func fill(r io.Reader, buf []byte) (n int, err error) {
	for n < len(buf) && err == nil {
		var more int
		more, err = r.Read(buf[n:])
		n += more
	}
	return n, err
}

// findings gathers matches window by window, counting lines as it goes.
type findings struct {
	path string
	line int
	list []Finding
}

func (f *findings) collect(text []byte, from, to int, detectors []detector) {
	newline := []byte("\n")
	for _, m := range detect(text, detectors) {
		if m.at < from || m.at >= to || len(f.list) == maxFindings {
			continue
		}
		f.line += bytes.Count(text[from:m.at], newline)
		from = m.at
		id := FingerprintOf(m.value)
		if !slices.ContainsFunc(f.list, func(old Finding) bool { return old.Fingerprint == id }) {
			f.list = append(f.list, Finding{f.path, f.line, m.kind, id})
		}
	}
	f.line += bytes.Count(text[from:to], newline)
}

// detect returns the matches by position. Where two detectors notice the same
// spot, the earlier and more specific one comes first.
func detect(text []byte, detectors []detector) []match {
	var all []match
	for _, d := range detectors {
		all = slices.AppendSeq(all, d(text))
	}
	slices.SortStableFunc(all, func(a, b match) int { return cmp.Compare(a.at, b.at) })
	return all
}

// Redact returns s with each credential in it replaced by its fingerprint, for
// text such as a command line that is about to be recorded.
// It does the same for the known ones, whatever they look like.
func Redact(s string, known ...string) string {
	if len(known) > 0 {
		var pairs []string
		// The longest comes first, since it may begin with another.
		for _, value := range slices.SortedFunc(slices.Values(known), func(a, b string) int { return len(b) - len(a) }) {
			if value != "" {
				pairs = append(pairs, value, "["+string(FingerprintOf([]byte(value)))+"]")
			}
		}
		s = strings.NewReplacer(pairs...).Replace(s)
	}
	for _, m := range detect([]byte(s), []detector{tokens, privateKeys, urlPasswords(anyPassword), variables}) {
		s = strings.ReplaceAll(s, string(m.value), "["+string(FingerprintOf(m.value))+"]")
	}
	return s
}

// occurrences yields each position of anchor in text.
func occurrences(text []byte, anchor string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := 0; ; at += len(anchor) {
			i := bytes.Index(text[at:], []byte(anchor))
			if at += i; i < 0 || !yield(at) {
				return
			}
		}
	}
}
