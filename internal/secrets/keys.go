package secrets

import (
	"bytes"
	"iter"
)

const privateKey Kind = "private key"

// privateKeys finds PEM, OpenSSH and PGP private keys, also inside the strings
// of JSON or source code. A header with no key behind it is only a parser.
func privateKeys(text []byte) iter.Seq[match] {
	return func(yield func(match) bool) {
		const begin, end, dashes = "-----BEGIN ", "-----END ", "-----"
		for at := range occurrences(text, begin) {
			block := text[at:min(len(text), at+lookAhead)]
			label, body, ok := bytes.Cut(block[len(begin):], []byte(dashes))
			if !ok || len(label) > 40 || !bytes.Contains(label, []byte("PRIVATE KEY")) {
				continue
			}
			footer := end + string(label) + dashes
			if i := bytes.Index(body, []byte(footer)); i >= 0 {
				block = block[:len(block)-len(body)+i+len(footer)]
				body = body[:i]
			}
			if startsWithKey(body) && !yield(match{at, privateKey, block}) {
				return
			}
		}
	}
}

// startsWithKey looks for a full line of base64, leaving room for the headers
// of an encrypted key.
func startsWithKey(body []byte) bool {
	const room, line = 200, 60
	for i := 0; i < min(room, len(body)); {
		run := base64ed.span(body[i:])
		if len(run) >= line {
			return true
		}
		i += len(run) + 1
	}
	return false
}
