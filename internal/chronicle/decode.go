package chronicle

import (
	"bytes"
	"encoding/json"
	"math"
	"net/netip"
	"strings"
)

// decode fills in r. Its version is set even if other fields do not parse.
func decode(line []byte, r *Record) error {
	if decodeTraffic(line, r) {
		return nil
	}
	var general Record // a variable of its own, so that only this path allocates
	err := json.Unmarshal(line, &general)
	*r = general
	return err
}

// decodeTraffic reads the plain connection and DNS records that make up nearly
// all of a chronicle, several times faster than encoding/json. It knows them
// only exactly as Append spells them, and reports false on anything else.
func decodeTraffic(line []byte, r *Record) bool {
	if !bytes.HasPrefix(line, []byte(`{"version":1,`)) {
		return false
	}
	s := scanner{rest: string(line[len(`{"version":1`):])}
	r.Version = 1
	stamp := s.text(`,"time":`)
	r.Kind = Kind(s.text(`,"kind":`))
	r.Verdict = Verdict(s.text(`,"verdict":`))
	r.Proto = s.text(`,"proto":`)
	if s.skip(`,"dst":`) {
		r.Dst = s.addr()
	}
	if s.skip(`,"port":`) {
		r.Port = s.port()
	}
	r.Rule = s.text(`,"rule":`)
	r.Host = s.text(`,"host":`)
	r.Type = s.text(`,"type":`)
	if s.skip(`,"answers":[`) {
		for more := true; more; more = s.skip(",") {
			r.Answers = append(r.Answers, s.addr())
		}
		s.failed = s.failed || !s.skip("]")
	}
	r.Detail = s.text(`,"detail":`)
	if r.Port == 0 {
		s.skip(`,"port":0`)
	}
	return !s.failed && s.rest == "}" && r.Time.UnmarshalText([]byte(stamp)) == nil
}

type scanner struct {
	rest   string
	failed bool
}

func (s *scanner) skip(prefix string) (found bool) {
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

// text reads the string after key, if key comes next. It must be printable
// ASCII that needs no unescaping.
func (s *scanner) text(key string) string {
	if !s.skip(key) {
		return ""
	}
	if s.skip(`"`) {
		for i := 0; i < len(s.rest) && s.rest[i] >= ' ' && s.rest[i] <= '~' && s.rest[i] != '\\'; i++ {
			if s.rest[i] == '"' {
				value := s.rest[:i]
				s.rest = s.rest[i+1:]
				return value
			}
		}
	}
	s.failed = true
	return ""
}

func (s *scanner) addr() netip.Addr {
	addr, err := netip.ParseAddr(s.text(""))
	s.failed = s.failed || err != nil
	return addr
}

func (s *scanner) port() uint16 {
	n, digits := 0, 0
	for ; digits < min(len(s.rest), 5) && s.rest[digits] >= '0' && s.rest[digits] <= '9'; digits++ {
		n = n*10 + int(s.rest[digits]-'0')
	}
	s.failed = s.failed || n == 0 || n > math.MaxUint16 || s.rest[0] == '0'
	s.rest = s.rest[digits:]
	return uint16(n)
}
