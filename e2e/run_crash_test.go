package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/internal/dev/lab"
)

// Once a step has been named, the command is held before it takes the next. The
// service does not wait for it, so where that is killed, it is somewhat further on.
func TestLong_KillingARunOrTheServiceLosesNoWork(t *testing.T) {
	addUser(t, lab.Alice)
	p := aliceInAProject(t)
	start := func(name string) *stepper {
		return p.startStepping(t, runArgs("echo "+name+" | tee file >/work/out/file", "--name", name, "--verbose")...)
	}
	whole := start("whole")
	if status := whole.finish(t); status != 0 {
		t.Fatalf("status %d after %q", status, whole.taken)
	}
	steps := []string{"prepare /work", "log in", "send the project", "start the command", "follow the command", "look for the work",
		"bring back the files", "bring back the branch", "remove the guest", "remove /work"}
	for i, step := range steps {
		if !slices.Contains(whole.taken, step) {
			t.Fatalf("there is no step %q among %q", step, whole.taken)
		}
		for _, victim := range []string{"run", "service"} {
			t.Run(victim+" at "+step, func(t *testing.T) {
				name := fmt.Sprint(victim, "-killed-", i)
				s := start(name)
				if s.past(t, step); victim == "run" {
					s.kill()
				} else {
					killService(t)
					s.finish(t)
					must(t, "user", "add", lab.Alice.Name)
				}
				p.wantNothingLost(t, name, i > slices.Index(steps, "start the command"))
			})
		}
	}
}

func (p checkout) wantNothingLost(t *testing.T, name string, hasRun bool) {
	g := guest{name}
	// This waits for a call that the service is still undoing, and mends one that was cut short.
	isListed := p.run(t, "policy", "deny", name, "198.51.100.99").Status == 0 && strings.Contains(p.must(t, "ls"), name)
	if left := lab.Operator.Sh(t, "ls -d %s %s 2>/dev/null || true; ip netns list | grep %s || true", g.files().Dir(), g.files().Work(), name); !isListed && left != "" {
		t.Errorf("ls does not show %s, of which this is left: %s", name, left)
	}
	hasRun = hasRun || strings.Contains(p.run(t, "job", "ls", name).Stdout, "tee")
	r := p.run(t, "run", "--resume", name)
	if !hasRun {
		p.run(t, "destroy", name, "--purge", "--yes")
	} else if r.Status != 0 {
		t.Fatal(r)
	} else {
		p.wantFile(t, "paddock/"+name, "file", name)
		wantText(t, p.bash(t, "cat .paddock/runs/%s/file", name), name)
	}
	wantGone(t, name)
}
