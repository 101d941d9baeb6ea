package sandbox

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/transfer"
)

// PushOptions are the options of [Guest.Push].
type PushOptions struct {
	// Sources are files and folders on the host. As in rsync, a folder with a
	// trailing slash stands for its contents.
	Sources []string
	// As, if set, is the name that the one source gets in the guest.
	As string
	// AllowSecrets sends credentials too, and lists them as exposed.
	AllowSecrets bool

	transfer.Options
}

// Pushed is what a push did.
type Pushed struct {
	transfer.Result
	// Secrets are the credentials that AllowSecrets let in.
	Secrets []Finding
}

// Push copies files to the guest's /work/in, and records that in its log. Only
// what the guest lacks is sent. If any of that looks like a credential, nothing
// is sent, and the error is [ErrSecrets]. What the guest has changed and the push
// replaces is moved to /work/paddock-kept, and listed in the result's Kept.
func (g *Guest) Push(ctx context.Context, opts PushOptions) (_ Pushed, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return Pushed{}, err
	}
	push := transfer.PushOptions{Options: g.withProgress(opts.Options, "Pushing"), Sources: opts.Sources, As: opts.As}
	pushed, err := inner.Push(ctx, push, opts.AllowSecrets)
	return Pushed{pushed.Result, convert(pushed.Secrets, newFinding)}, err
}

// PullOptions are the options of [Guest.Pull].
type PullOptions struct {
	// Dest is the folder on the host that receives the files. It is made if need be.
	Dest string
	// Paths, if any, are the only files and folders of /work/out to pull. One
	// that names nothing is tried as a pattern, such as plots/*.png or **/*.log.
	Paths []string
	// Links admits symbolic links that stay inside Dest.
	Links bool
	// Limits bound what is taken. Past one, the error is [ErrLimit].
	Limits transfer.Limits
	// Sync returns only once the files would outlive a crash of the host. Set it if the
	// guest's copy is about to go.
	Sync bool

	transfer.Options
}

// Pull copies regular files and folders from the guest's /work/out, and records
// that in its log. Nothing in Dest is deleted, and it is not touched until all has
// arrived. Repeating an interrupted pull resumes it.
func (g *Guest) Pull(ctx context.Context, opts PullOptions) (_ transfer.Result, err error) {
	defer export(ctx, &err)
	inner, err := g.open()
	if err != nil {
		return transfer.Result{}, err
	}
	result, err := inner.Pull(ctx, transfer.PullOptions{
		Options: g.withProgress(opts.Options, "Pulling"),
		Dest:    opts.Dest, Paths: opts.Paths, Links: opts.Links, Limits: opts.Limits, Guest: inner.Files.Work(),
	})
	if err == nil && opts.Sync && !opts.DryRun {
		err = syncFilesystem(opts.Dest)
	}
	return result, err
}

func syncFilesystem(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}

// withProgress sends a transfer's progress to the host's, unless it has its own.
func (g *Guest) withProgress(opts transfer.Options, text string) transfer.Options {
	if opts.Progress == nil {
		opts.Progress = func(done, total int64) {
			g.host.emit(Event{Guest: g.Name(), Kind: Transferring, Text: text, Done: Size(done), Total: Size(total)})
		}
	}
	return opts
}
