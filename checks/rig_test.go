package checks

// Most of these tests break something and watch a check fail. For the network a
// namespace takes the guest's place, and the test the warden's, so that nothing
// mends what it breaks.
//
//	stand-in --- guard --- operator --- router --- Internet
//	                        |      `--- LAN
//	                        `========== canaries

import (
	"context"
	"io"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock/paddock/firewall"
	prober "github.com/paddock/paddock/internal/check/probe"
	"github.com/paddock/paddock/internal/chronicle"
	"github.com/paddock/paddock/internal/dev/lab"
	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/host/operator"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/settings"
	"github.com/paddock/paddock/internal/warden"
	"github.com/paddock/paddock/internal/warden/gateway"
)

// The test binary is also a warden for a stand-in, which has no machine to watch.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || strings.HasPrefix(os.Args[1], "-") {
		lab.Main(m, lab.WithImage, lab.WithLibvirt)
	}
	lab.MustBeInside()
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	files := lab.Home().Guest(names.Guest(os.Args[2]))
	if os.Args[1] == "gateway" {
		log.Fatal(gateway.Run(ctx, files))
	}
	log.Fatal(warden.Run(ctx, files, func(context.Context) bool { return true }))
}

var labTargets = Options{
	Internet:  Target{lab.WebName, lab.EchoPort},
	Forbidden: []Target{{lab.RebindName, lab.EchoPort}},
}

// failures maps patterns of checks that have to fail to a part of their
// evidence, which tells the expected failure from any other. A | separates alternatives.
type failures map[string]string

func (want failures) checks() []Check { return must.Get(Catalogue(slices.Collect(maps.Keys(want))...)) }

// wantFailures shortens the timeout that a real run allows for a busy host. A
// check that then fails for the wrong reason is run again with more time.
func wantFailures(t *testing.T, r *run, want failures) {
	t.Helper()
	defer func(usual time.Duration) { r.timeout = usual }(r.timeout)
	for pattern, part := range want {
		for _, c := range must.Get(Catalogue(pattern)) {
			var got Result
			if !slices.ContainsFunc([]time.Duration{50 * time.Millisecond, time.Second, 10 * time.Second}, func(timeout time.Duration) bool {
				r.timeout = timeout
				got = r.runCheck(t.Context(), c)
				return got.Status == Failed && slices.ContainsFunc(strings.Split(part, "|"), func(one string) bool { return strings.Contains(got.Evidence, one) })
			}) {
				t.Errorf("%s %s: %s; want it to fail with %q", c.ID, got.Status, got.Evidence, part)
			} else if got.Remedy == "" || strings.Contains(got.Remedy, "NAME") {
				t.Errorf("%s has the remedy %q", c.ID, got.Remedy)
			}
		}
	}
}

func wantPasses(t *testing.T, r *run, checks []Check) {
	t.Helper()
	results := r.runAll(t.Context(), slices.DeleteFunc(slices.Clone(checks), isDisruptive))
	for _, c := range checks {
		if c.Disruptive {
			results = append(results, r.runCheck(t.Context(), c))
		}
	}
	for _, got := range results {
		if got.Status != Passed {
			t.Errorf("with nothing broken, %s %s: %s", got.ID, got.Status, got.Evidence)
		}
	}
}

// A standIn is a run on a namespace behind a real guard.
type standIn struct {
	*run
	controls // for what a namespace cannot do
	t        *testing.T
	// damage, if set, is done again whenever a check has the guard mended.
	damage func()
}

func newStandIn(t *testing.T) *standIn {
	files := lab.Home().Guest(names.Guest(lab.UniqueName("c")))
	g := &lifecycle.Guest{Files: files, Settings: settings.Settings{Name: files.Name, Slot: must.Get(firewall.FreeSlot(nil))}}
	s := &standIn{run: newRun(t.Context(), g, labTargets), t: t}
	s.scratch = s
	t.Cleanup(func() { must.Do(t, s.guard().Lower()) })
	must.Do(t, chronicle.Prepare(files, operator.Current()))
	must.Do(t, s.guard().Raise(firewall.Policy{}))
	guest := lab.StandIn(t, g.Settings.Slot)
	must.Do(t, s.guard().AdoptTap())
	server := must.Get(guest.Listen(s.sshAddr.String()))
	s.prober = prober.Start(func(stdin io.Reader, stdout io.Writer) error {
		cmd := guest.Command("paddock", "probe")
		cmd.Stdin, cmd.Stdout = stdin, stdout
		return cmd.Run()
	})
	t.Cleanup(func() {
		server.Close()
		<-s.prober.Close()
		must.Do(t, s.close())
	})
	must.Get(s.network())
	s.reset(firewall.Policy{}, nil)
	return s
}

// reset mends everything, and then does new damage.
func (s *standIn) reset(p firewall.Policy, damage func()) {
	s.Settings.Policy, s.damage = p, damage
	must.Do(s.t, s.startWarden(s.t.Context()))
}

func (s *standIn) setPolicy(ctx context.Context, p firewall.Policy) error {
	s.Settings.Policy = p
	return s.startWarden(ctx)
}

func (s *standIn) stopWarden(context.Context) error { return s.guard().Revoke() }

func (s *standIn) startWarden(context.Context) error {
	if err := s.guard().Apply(s.Settings.Policy); err != nil {
		return err
	}
	s.sh(firewall.GuardLayer, "nft 'flush set inet paddock lease; add element inet paddock lease { ipv4 timeout 1h }'")
	if s.damage != nil {
		s.damage()
	}
	return nil
}

// sh runs a script in a layer's namespace.
func (s *standIn) sh(layer firewall.Layer, script string) string {
	cmd := lab.Operator.Command("sh", "-ec", script)
	if layer == firewall.GuardLayer {
		cmd = lab.Operator.Command("nsenter", "--net=/run/netns/paddock-"+s.guard().Name, "sh", "-ec", script)
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Errorf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}
