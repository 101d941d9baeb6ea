package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/paddock/paddock/internal/guest/wire"
)

// inputTimeout is how long a job's standard input stays open for a caller that has
// yet to connect to it, and may have been killed.
const inputTimeout = 30 * time.Second

// A detachedJob is what the host calls a job: a process that belongs to no login.
type detachedJob struct {
	spool *spool
	input *io.PipeWriter
	unfed *time.Timer   // closes input
	over  chan struct{} // closed when the process has ended

	mu      sync.Mutex
	tree    *tree // nil if the program could not be run
	streams *streams
	listed  wire.Process
	ending  wire.JobState // what is ending it, if anything is
	kills   sync.WaitGroup
}

// detachedJobs are the jobs whose end the host has not stored yet.
type detachedJobs struct{ byID sync.Map }

func (d *detachedJobs) find(id string) *detachedJob {
	found, _ := d.byID.Load(id)
	j, _ := found.(*detachedJob)
	return j
}

// serveStartJob serves client.Conn.StartJob.
func (s *server) serveStartJob(_ context.Context, _ *ssh.ServerConn, offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	go ssh.DiscardRequests(requests)
	request, err := wire.ReadFrame[wire.Job](channel, wire.MaxJob)
	var started wire.Started
	if err == nil {
		started.PID, err = s.startJob(request)
	}
	reply := wire.Reply{Body: ssh.Marshal(started)}
	if err != nil {
		reply.Failure = err.Error()
	}
	_ = wire.WriteFrame(channel, reply) // the next login finds the job
}

func (s *server) startJob(request wire.Job) (pid uint32, _ error) {
	stdin, input := io.Pipe()
	j := &detachedJob{spool: newSpool(), input: input, over: make(chan struct{}), unfed: time.AfterFunc(inputTimeout, func() { input.Close() })}
	if request.OpenInput {
		j.unfed.Stop()
	} else if !request.Input {
		input.Close()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if _, taken := s.jobs.byID.LoadOrStore(request.ID, j); taken {
		return 0, fmt.Errorf("there is a job %s already", request.ID)
	}
	stdout, stderr := spoolWriter{j.spool, wire.Stdout}, spoolWriter{j.spool, wire.Stderr}
	p, err := s.launcher.start(jobFor(request))
	if failure, ok := errors.AsType[*execError](err); ok {
		fmt.Fprintln(stderr, "paddock:", failure)
		input.Close()
		close(j.over)
		j.spool.finish(wire.JobExited, failure.status())
		return 0, nil
	} else if err != nil {
		s.jobs.byID.Delete(request.ID)
		return 0, err
	}
	j.tree, j.streams, j.listed = p.tree, p.streams, listing(request, p.tree.leader.Pid)
	finished := p.connect(stdin, stdout, stderr)
	go func() {
		if request.Timeout > 0 {
			defer time.AfterFunc(time.Duration(request.Timeout), func() { j.end(wire.JobTimedOut) }).Stop()
		}
		status := shellStatus(<-finished)
		input.Close()
		close(j.over)
		j.mu.Lock()
		state := cmp.Or(j.ending, wire.JobExited)
		j.mu.Unlock()
		if state == wire.JobExited && shuttingDown() {
			return // the host will see whether this is a reboot or a poweroff
		}
		j.kills.Wait() // so that whoever hears of the end finds none of its processes
		j.spool.finish(state, status)
	}()
	return j.listed.PID, nil
}

// shuttingDown reports whether init has come to signalling every process, which
// reaches a job at the same moment as this server.
func shuttingDown() bool {
	name, _ := os.ReadFile("/proc/1/comm")
	return string(name) == "systemd-shutdow\n" || string(name) == "shutdown\n"
}

// blame gives the state that the job will end in, unless it has ended or has one.
// The caller holds mu.
func (j *detachedJob) blame(state wire.JobState) (running bool) {
	if running = j.tree != nil && !j.tree.reaped.Load(); running {
		j.ending = cmp.Or(j.ending, state)
	}
	return running
}

// end returns when the job's processes are gone. They get no time to tidy up before
// their machine is thrown away.
func (j *detachedJob) end(state wire.JobState) {
	j.mu.Lock()
	running := j.blame(state)
	if running {
		j.kills.Add(1)
		defer j.kills.Done()
	}
	j.mu.Unlock()
	if !running {
		return
	}
	if state == wire.JobReverted || state == wire.JobDestroyed {
		j.tree.kill()
	}
	j.tree.end()
}

// blameAll comes before something that may kill any job, lest that pass for the job's own exit.
func (d *detachedJobs) blameAll(state wire.JobState) {
	for _, found := range d.byID.Range {
		j := found.(*detachedJob)
		j.mu.Lock()
		j.blame(state)
		j.mu.Unlock()
	}
}

// serveFeedJob serves client.Conn.FeedJob.
func (s *server) serveFeedJob(_ context.Context, _ *ssh.ServerConn, offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	go ssh.DiscardRequests(requests)
	request, _ := wire.Decode[wire.JobID](offer.ExtraData())
	if j := s.jobs.find(request.ID); j != nil && j.unfed.Stop() {
		go func() {
			<-j.over
			channel.Close()
		}()
		feed(j.input, channel)
		j.input.Close()
	}
}

func (s *server) answerAboutJob(ctx context.Context, kind wire.Call, request []byte) ([]byte, error) {
	switch kind {
	case wire.CollectJob:
		collect, err := wire.Decode[wire.Collect](request)
		if err != nil {
			return nil, err
		}
		if j := s.jobs.find(collect.ID); j != nil {
			return ssh.Marshal(j.spool.collect(ctx, collect)), nil
		}
		s.launcher.cgroups.endOrphan(collect.ID)
		return ssh.Marshal(wire.Collected{State: wire.JobRebooted}), nil
	case wire.EndJob:
		ending, err := wire.Decode[wire.Ending](request)
		if j := s.jobs.find(ending.ID); j != nil {
			j.end(ending.State)
		}
		return nil, err
	default:
		job, err := wire.Decode[wire.JobID](request)
		s.jobs.byID.Delete(job.ID)
		return nil, err
	}
}
