package format

import (
	"regexp"
	"strings"
	"sync"
)

const (
	timeUnits = `[mµμun]?s|(?:milli|micro|nano|[mµμun])?sec(?:ond)?s?|m|min(?:ute)?s?|h|hr|hours?`
	costUnits = timeUnits + `|(?:[kmgt]i?)?(?:b|bytes?|bits?)|alloc(?:ation)?s?|cycles?|instructions?|[mµμun]?j(?:oules?)?`
)

// Compiled at the start, these would cost every process 100 KiB.
var (
	rate = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:.*(?:/| per |_per_) ?(?:` + timeUnits + `|days?|cycles?)(?:(?:/| per |_per_).+)?|[kmgt]?(?:hz|ops|iops|flops|bps|ips)|[fqrt]ps|[rt]pm)$`)
	})
	cost = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:` + costUnits + `)(?:(?:/| per |_per_).+)?$`)
	})
)

// Direction returns the way in which a metric improves, as its tool says or its unit implies.
// It is Lower if there is no unit, and is only assumed to be if the unit is not known.
func (m Metric) Direction() (_ Direction, assumed bool) {
	switch unit := strings.ToLower(strings.TrimSpace(m.Unit)); {
	case m.Better != "":
		return m.Better, false
	case rate().MatchString(unit):
		return Higher, false
	default:
		return Lower, unit != "" && !cost().MatchString(unit)
	}
}
