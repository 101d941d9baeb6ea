package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/paddock/paddock/internal/dev/lab"
	require "github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/sandbox"
)

func TestAJobsProcessFromTheLibrary(t *testing.T) {
	ctx, in := t.Context(), scratchGuest(t, "--work", "1G")
	g := require.Get(require.Get(sandbox.Open(ctx, sandbox.Options{})).Guest(in.Name))
	job := require.Get(g.Start(ctx, sandbox.Command{
		Args: []string{"sh", "-c", `stty -echo; echo "$$ in $PWD"; read key; stty size; exec sleep 1000`}, User: "agent", Dir: "~",
		Tag: "asker", OpenInput: true, Terminal: &sandbox.Terminal{Term: "xterm", Size: sandbox.WindowSize{Cols: 80, Rows: 24}},
	}))
	in.awaitOutput(t, job.ID(), fmt.Sprint(job.PID(), " in /home/agent\r\n"))
	must(t, "suspend", in.Name)
	in.up(t)

	if all := require.Get(g.Processes(ctx)); len(all) != 1 || all[0].Job.PID() != job.PID() || all[0].Job.ID() != job.ID() || all[0].Args[0] != "sh" {
		t.Errorf("got %+v", all)
	}
	p := require.Get(g.Attach(ctx, 0, "asker"))
	defer p.Close()
	require.Do(t, p.Resize(ctx, sandbox.WindowSize{Cols: 100, Rows: 30}), p.Send(ctx, []byte("ghp_"+rand.Text()+rand.Text()[:10]+"\n")))
	in.awaitOutput(t, job.ID(), "30 100")
	require.Do(t, p.Signal(ctx, syscall.SIGKILL))
	var out strings.Builder
	require.Do(t, job.Logs(ctx, sandbox.LogsOptions{Stdout: &out, Follow: true, Skip: p.Printed}))
	if status := require.Get(job.Wait(ctx)); status != 137 || out.String() != "30 100\r\n" {
		t.Errorf("got %d and %q", status, &out)
	}
	if _, err := g.Attach(ctx, job.PID(), ""); !errors.Is(err, sandbox.ErrNotFound) {
		t.Errorf("after its end, got %v", err)
	}
	wantText(t, must(t, "log", in.Name, "--kind", "exec"), "SIGKILL")
	wantText(t, paddock(t, "secret", "exposed", in.Name).Stdout, "input of job "+job.ID())

	once := sandbox.Command{Args: []string{"sh", "-c", "echo ran >>/work/once"}}
	require.Get(require.Get(g.StartAs(ctx, "0000abcd", once)).Wait(ctx))
	if _, err := g.StartAs(ctx, "0000abcd", once); !errors.Is(err, sandbox.ErrExists) || strings.Count(in.sh(t, "cat /work/once"), "ran") != 1 {
		t.Errorf("a second start under one ID gave %v", err)
	}

	// All of these run at once, since none ends before the last has started.
	const many = 100
	var followers sync.WaitGroup
	defer followers.Wait()
	in.sh(t, "mkfifo /run/gate")
	defer func() { in.sh(t, "sleep 1000 3<>/run/gate >/dev/null 2>&1 &") }()
	for i := range many {
		followers.Go(func() {
			job, err := g.Start(ctx, sandbox.Command{Args: []string{"sh", "-c", fmt.Sprintf("echo %d; : </run/gate; echo end", i)}})
			var out strings.Builder
			if err == nil {
				err = job.Logs(ctx, sandbox.LogsOptions{Stdout: &out, Follow: true})
			}
			if err != nil || out.String() != fmt.Sprintf("%d\nend\n", i) {
				t.Errorf("job %d gave %q, %v", i, &out, err)
			}
		})
	}
	lab.WaitFor(t, "all to run", func() bool { return t.Failed() || len(require.Get(g.Processes(ctx))) == many })
}
