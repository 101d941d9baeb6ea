package firewall

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Bandwidth is a rate in bits a second, written as "20Mbit". Zero is no cap.
type Bandwidth int64

const (
	kbit Bandwidth = 1e3
	mbit Bandwidth = 1e6
	gbit Bandwidth = 1e9
)

var (
	bandwidthSyntax = regexp.MustCompile(`^(\d{1,9}(?:\.\d+)?)[\s\x{a0}]*([kKmMgG])(?:[bB]it(?:/s)?|bps|b/s)$`)
	bandwidthUnits  = map[string]Bandwidth{"k": kbit, "m": mbit, "g": gbit}
)

// String returns the form that UnmarshalText reads.
func (b Bandwidth) String() string {
	unit, name := kbit, "kbit"
	switch {
	case b == 0:
		return "none"
	case b >= gbit:
		unit, name = gbit, "Gbit"
	case b >= mbit:
		unit, name = mbit, "Mbit"
	}
	return strconv.FormatFloat(float64(b)/float64(unit), 'f', -1, 64) + name
}

// MarshalText implements encoding.TextMarshaler.
func (b Bandwidth) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText reads "20Mbit", "500 kbit/s", "1.5Gbps" or "none". It refuses
// "20M" and "20MB/s", which could be off by a factor of eight.
func (b *Bandwidth) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	if s == "none" || s == "0" {
		*b = 0
		return nil
	}
	m := bandwidthSyntax.FindStringSubmatch(s)
	if m == nil {
		return fmt.Errorf("%.40q is not a bandwidth: write bits a second, such as 20Mbit, or none", s)
	}
	n, err := strconv.ParseFloat(m[1], 64)
	*b = Bandwidth(math.Round(n * float64(bandwidthUnits[strings.ToLower(m[2])])))
	return err
}
