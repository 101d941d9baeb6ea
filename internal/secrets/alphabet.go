package secrets

import (
	"bytes"
	"math/bits"
	"sync"
)

// An alphabet is a union of the classes below.
type alphabet uint8

const (
	digit alphabet = 1 << iota
	hexLetter
	otherLower
	upper
	joiner    // - _
	base64Pad // + / =

	lower    = hexLetter | otherLower
	hexa     = digit | hexLetter
	alnum    = digit | lower | upper
	word     = alnum | joiner
	base64ed = alnum | base64Pad
)

var classes = sync.OnceValue(func() *[256]alphabet {
	var table [256]alphabet
	for class, members := range map[alphabet]string{
		digit:      "0123456789",
		hexLetter:  "abcdef",
		otherLower: "ghijklmnopqrstuvwxyz",
		upper:      "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
		joiner:     "-_",
		base64Pad:  "+/=",
	} {
		for _, c := range []byte(members) {
			table[c] = class
		}
	}
	return &table
})

// span returns the longest start of text that is written in a.
func (a alphabet) span(text []byte) []byte {
	table := classes()
	for i, c := range text {
		if table[c]&a == 0 {
			return text[:i]
		}
	}
	return text
}

// madeUp reports whether a person, not a random generator, wrote s: manuals
// and tests are full of tokens such as ghp_xxxx and AKIA...EXAMPLE.
func madeUp(s []byte) bool {
	var seen [4]uint64
	for _, c := range s {
		seen[c/64] |= 1 << (c % 64)
	}
	distinct := 0
	for _, set := range seen {
		distinct += bits.OnesCount64(set)
	}
	if distinct < 7 {
		return true
	}
	s = bytes.ToLower(s)
	for _, tell := range []string{"example", "xxxxxx", "0000000", "1234567", "abcdefg", "placeholder", "redacted", "your-", "your_"} {
		if bytes.Contains(s, []byte(tell)) {
			return true
		}
	}
	return false
}

// looksRandom reports whether s changes between digits, capitals and small
// letters as often as generated text does, and names and phrases do not.
func looksRandom(s []byte) bool {
	table, changes := classes(), 0
	class := func(c byte) alphabet {
		if table[c]&lower != 0 {
			return lower
		}
		return table[c]
	}
	for i := 1; i < len(s); i++ {
		if a, b := class(s[i-1]), class(s[i]); a != b && a&alnum != 0 && b&alnum != 0 {
			changes++
		}
	}
	return changes*4 >= len(s) && !madeUp(s)
}
