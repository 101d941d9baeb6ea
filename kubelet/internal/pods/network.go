package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
)

// awaitDenies gives a kubelet that has just started a moment to learn them.
func (t *task) awaitDenies(ctx context.Context) ([]firewall.Rule, error) {
	if denies, changed := t.Cluster.Watch(); denies.Err != nil {
		sleep(ctx, 5*time.Second, changed)
	}
	denies := t.Cluster.Get()
	return denies.Rules, denies.Err
}

func (t *task) keepDenying(ctx context.Context) {
	for ctx.Err() == nil {
		_, changed := t.Cluster.Watch()
		pause := time.Hour
		if err := t.deny(ctx); err != nil && ctx.Err() == nil {
			t.warn("FailedToDeny", "The guest's policy lags behind the cluster's addresses: %v", err)
			pause = time.Second
		}
		sleep(ctx, pause, changed)
	}
}

// deny brings the guest's policy up to date with the cluster's addresses. If they do not
// fit, the guest loses its network for good.
func (t *task) deny(ctx context.Context) error {
	t.denying.Lock()
	defer t.denying.Unlock()
	denies := t.Cluster.Get().Rules
	if denies == nil || t.closed { // none are known yet
		return nil
	}
	own, _ := spec.Policy(t.pod, sandbox.Grant{})
	if freed := without(without(t.denied, denies), own.Deny); len(freed) > 0 {
		_ = t.guest.RemoveRules(ctx, freed...) // they then stay denied, which root may have asked for
	}
	var err error
	if more := without(denies, t.denied); len(more) > 0 {
		t.denied = without(denies, more)
		err = t.guest.Deny(ctx, more...)
	}
	if cause := err; errors.Is(err, sandbox.ErrInvalid) {
		err = t.goOffline(ctx)
		if t.closed = err == nil; t.closed {
			t.warn("NetworkClosed", "The guest is offline, since the cluster's addresses cannot all be denied: %v", cause)
		}
	}
	if errors.Is(err, sandbox.ErrNoGuest) {
		return nil
	} else if err == nil {
		t.denied = denies
	}
	return err
}

func (t *task) goOffline(ctx context.Context) error {
	return t.guest.ChangePolicy(ctx, func(p *firewall.Policy) error {
		p.Mode = firewall.Offline
		return nil
	})
}

func without[T comparable](items, unwanted []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(unwanted, item) })
}

// A Pod gets an event for each of its first few refusals, and then one a minute. The
// chronicle has them all.
const refusalBurst, refusalInterval = 5, time.Minute

type refusals struct {
	limit  *rate.Limiter
	since  time.Time
	untold int
}

func newRefusals() *refusals {
	return &refusals{limit: rate.NewLimiter(rate.Every(refusalInterval), refusalBurst), since: time.Now()}
}

// note returns the message for a record, if it is to have one.
func (r *refusals) note(record sandbox.Record, now time.Time) (message string, told bool) {
	if r.untold += max(record.Count, 1); !r.limit.AllowN(now, 1) {
		return "", false
	}
	target := record.Host
	if record.Kind == sandbox.KindDNS {
		target = "the lookup of " + target
	} else if target == "" && record.Dst.IsValid() {
		target = record.Dst.String()
	}
	if record.Port != 0 {
		target += fmt.Sprintf(" port %d/%s", record.Port, record.Proto)
	}
	message = fmt.Sprintf("Refused %s (%s)", cmp.Or(target, "traffic"), cmp.Or(record.Rule, record.Detail, string(record.Kind)))
	if r.untold > 1 {
		message += fmt.Sprintf(", and %d more since the last such event", r.untold-1)
	}
	r.untold = 0
	return message, true
}

func (t *task) keepTellingRefusals(ctx context.Context) {
	for record, err := range t.guest.FollowLog(ctx, sandbox.Filter{Denied: true, Since: t.refusals.since}) {
		if err != nil {
			return
		}
		t.refusals.since = record.Time.Add(time.Microsecond)
		if message, told := t.refusals.note(record, time.Now()); told {
			t.warn("ConnectionRefused", "%s", message)
		}
	}
}

// sumUpRefusals also covers a run that was too short to follow.
func (t *task) sumUpRefusals(summary sandbox.Summary) {
	var hosts []string
	total := 0
	for _, peer := range summary.Hosts {
		if total += peer.Denied; peer.Denied > 0 {
			hosts = append(hosts, peer.Host)
		}
	}
	if total > 0 {
		t.warn("RefusedInAll", "Refused %d in all: %s", total, strings.Join(hosts, ", "))
	}
}
