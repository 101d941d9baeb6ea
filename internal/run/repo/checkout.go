package repo

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/printable"
)

// A checkout is one working tree, on the host or in a guest, in which to run git.
type checkout struct {
	runner Runner
	dir    string
	user   string
	env    []string
	// silence is set only in a guest.
	silence time.Duration
}

// settings keep git from running hooks and monitors, and from trusting caches
// that could hide a change.
const settings = "GIT_CONFIG_PARAMETERS='core.hooksPath=/dev/null' 'core.fsmonitor=false' 'core.untrackedCache=false' " +
	"'core.splitIndex=false' 'core.sparseCheckout=false' 'core.safecrlf=false' 'submodule.recurse=false' 'i18n.commitEncoding=UTF-8'"

// gitEnv also keeps git off the network and out of the real index, and gives
// Paddock's own commits an author.
var gitEnv = []string{
	settings, "LC_ALL=C", "GIT_ALLOW_PROTOCOL=none", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", "GIT_LITERAL_PATHSPECS=1",
	"GIT_AUTHOR_NAME=Paddock", "GIT_AUTHOR_EMAIL=paddock@paddock.invalid",
	"GIT_COMMITTER_NAME=Paddock", "GIT_COMMITTER_EMAIL=paddock@paddock.invalid",
}

// checkout names its repository outright, so that git never takes one further up for it.
func (g Guest) checkout(dir string) checkout {
	c := checkout{runner: g.Runner, dir: dir, env: gitEnv, silence: cmp.Or(g.Silence, DefaultSilence)}
	return c.with("GIT_DIR="+dir+"/.git", "GIT_WORK_TREE="+dir, "HOME=/nonexistent")
}

func (c checkout) inGuest() bool { return c.silence != 0 }

func (c checkout) with(env ...string) checkout {
	c.env = slices.Concat(c.env, env)
	return c
}

// from returns c with its commands starting in another folder, for when its own
// may be missing.
func (c checkout) from(dir string) checkout {
	c.dir = dir
	return c
}

// run runs a command. It is stopped as soon as stdout takes no more.
func (c checkout) run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var stderr stderrHead
	out := &meter{w: cmp.Or[io.Writer](stdout, io.Discard), fail: stop}
	cmd := Command{Args: args, Dir: c.dir, User: c.user, Env: c.env, Stdin: stdin, Stdout: out, Stderr: &stderr}
	where := "on the host"
	if c.inGuest() {
		where = "in the guest"
		dog := watch(c.silence, stop)
		defer dog.timer.Stop()
		if out.moved = dog.feed; stdin != nil {
			cmd.Stdin = io.TeeReader(stdin, &meter{w: io.Discard, moved: dog.feed})
		}
	}
	status, err := c.runner.Run(ctx, cmd)
	if err = cmp.Or(context.Cause(ctx), err); err != nil || status == 0 {
		return err
	}
	err = errcode.Exited(fmt.Errorf("git %s failed: %s", where, cmp.Or(stderr.String(), fmt.Sprint("status ", status))), status)
	if status == 127 {
		return advice.Wrap(err, "Install git %s.", where)
	}
	return err
}

// output returns all that a command prints.
func (c checkout) output(ctx context.Context, input string, args ...string) (string, error) {
	var out bytes.Buffer
	var stdin io.Reader
	if input != "" {
		stdin = strings.NewReader(input)
	}
	tooLong := errcode.Limit.Errorf("the repository has too many files or refs: a list of them takes more than %d MiB", maxAnswer>>20)
	err := c.run(ctx, stdin, &bytesize.Capped{To: &out, Left: maxAnswer, Over: tooLong}, args...)
	return out.String(), err
}

// git returns git's output without its last newline.
func (c checkout) git(ctx context.Context, input string, args ...string) (string, error) {
	out, err := c.output(ctx, input, append([]string{"git"}, args...)...)
	return strings.TrimSuffix(out, "\n"), err
}

// sh returns the words that run shell code, up to its first failing command.
func sh(script string, args ...string) []string {
	return append([]string{"sh", "-ec", script, "sh"}, args...)
}

// quote makes text one word of shell code.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// records splits text whose parts each end in NUL.
func records(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

// joined ends each of parts with end.
func joined(parts []string, end string) string {
	if len(parts) == 0 {
		return ""
	}
	return strings.Join(parts, end) + end
}

// shown makes a name from the guest short and printable.
func shown(name string) string { return printable.Line(fmt.Sprintf("%.200s", name)) }
