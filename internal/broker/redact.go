package broker

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"html"
	"io"
	"net/url"
	"slices"
	"strings"
)

// A redactor overwrites a secret with asterisks. The length stays the same, so
// Content-Length and framing such as git's stay true.
type redactor [][]byte

// newRedactor covers the value and the ways in which servers quote a header.
func newRedactor(r Route) redactor {
	var forms []string
	for _, s := range []string{r.core(), r.credential()} {
		quoted, _ := json.Marshal(s) // a string always encodes
		forms = append(forms, s, url.QueryEscape(s), url.PathEscape(s), html.EscapeString(s), hex.EncodeToString([]byte(s)),
			string(quoted[1:len(quoted)-1]), strings.NewReplacer(`"`, `\"`, `\`, `\\`).Replace(s), strings.ReplaceAll(s, "/", `\/`))
	}
	// Inside longer base64 text the value can start at any of three offsets.
	for skip := range 3 {
		whole := []byte(r.core()[skip:])
		whole = whole[:len(whole)/3*3]
		forms = append(forms, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
	}
	// Longest first, so that a form inside another does not spoil it.
	slices.SortFunc(forms, func(a, b string) int {
		if len(a) != len(b) {
			return len(b) - len(a)
		}
		return strings.Compare(a, b)
	})
	var red redactor
	for _, form := range slices.Compact(forms) {
		if len(form) >= MinValue {
			red = append(red, []byte(form))
		}
	}
	return red
}

// overwrite changes text in place, and returns how many times.
func (red redactor) overwrite(text []byte) (count int) {
	for _, form := range red {
		for rest := text; ; count++ {
			i := bytes.Index(rest, form)
			if i < 0 {
				break
			}
			copy(rest[i:], bytes.Repeat([]byte("*"), len(form)))
			rest = rest[i+len(form):]
		}
	}
	return count
}

// undecided returns the length of the longest end of text that the secret
// starts with. No form has a newline, so a whole server-sent event is never
// held back.
func (red redactor) undecided(text []byte) (longest int) {
	for _, form := range red {
		for n := min(len(form)-1, len(text)); n > longest; n-- {
			if tail := text[len(text)-n:]; tail[0] == form[0] && bytes.HasPrefix(form, tail) {
				longest = n
			}
		}
	}
	return longest
}

// redactingReader redacts a stream, however it is cut into reads.
type redactingReader struct {
	io.ReadCloser
	red   redactor
	count *int

	buf   []byte
	ready int // how much of buf may be passed on
	err   error
}

func (r *redactingReader) Read(p []byte) (int, error) {
	for r.ready == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.ReadCloser.Read(p)
		r.buf = append(r.buf, p[:n]...)
		*r.count += r.red.overwrite(r.buf)
		r.ready = len(r.buf)
		if !errors.Is(r.err, io.EOF) {
			r.ready -= r.red.undecided(r.buf)
		}
	}
	if r.ready == 0 {
		return 0, r.err
	}
	n := copy(p, r.buf[:r.ready])
	r.buf, r.ready = r.buf[:copy(r.buf, r.buf[n:])], r.ready-n
	return n, nil
}
