package source

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/format/lfs"
)

// withLFS hands visit the contents in place of a pointer. Commit is empty for the worktree.
func (r Repo) withLFS(ctx context.Context, commit string, names []string, visit visitor) visitor {
	plain := sync.OnceValue(func() map[string]bool { return r.withoutLFS(ctx, commit, names) })
	store := sync.OnceValue(func() string {
		common, _ := r.common(ctx)
		storage, _ := r.line(ctx, "config", "lfs.storage")
		return lfs.Store(common, storage)
	})
	return func(name string, kind Kind, contents io.Reader) error {
		buffered := bufio.NewReaderSize(contents, lfs.MaxPointer)
		start, _ := buffered.Peek(lfs.MaxPointer)
		oid := lfs.PointsTo(start)
		if oid == "" || plain()[name] {
			return visit(name, kind, buffered)
		}
		fetch := fmt.Sprintf("Fetch it: `git lfs fetch origin %s`.", cmp.Or(commit, "HEAD"))
		object, err := os.Open(filepath.Join(store(), lfs.Path(oid)))
		if err != nil {
			return advice.Wrap(fmt.Errorf("%s is kept in Git LFS, and this repository lacks its contents", name), "%s", fetch)
		}
		defer object.Close()
		digest := sha256.New()
		if err := visit(name, kind, io.TeeReader(object, digest)); err != nil {
			return err
		}
		if _, err := io.Copy(digest, object); err != nil || fmt.Sprintf("%x", digest.Sum(nil)) != oid {
			return advice.Wrap(fmt.Errorf("%s, which has the contents of %s, is damaged", object.Name(), name), "Remove that. %s", fetch)
		}
		return nil
	}
}

// withoutLFS returns those of the names that git would not filter, and that can only look like pointers.
func (r Repo) withoutLFS(ctx context.Context, commit string, names []string) map[string]bool {
	ask := r.git(ctx, "check-attr", "-z", "--stdin", "filter")
	if commit != "" {
		dir, err := os.MkdirTemp("", "paddock-index-")
		if err != nil {
			return nil
		}
		defer os.RemoveAll(dir)
		read := r.git(ctx, "-c", "core.hooksPath=/dev/null", "-c", "core.splitIndex=false", "read-tree", commit)
		ask = r.git(ctx, "check-attr", "--cached", "-z", "--stdin", "filter")
		read.Env = append(read.Env, "GIT_INDEX_FILE="+dir+"/index")
		if ask.Env = read.Env; read.Run() != nil {
			return nil
		}
	}
	ask.Stdin = strings.NewReader(strings.Join(names, "\x00"))
	answers, _ := ask.Output()
	plain := map[string]bool{}
	for answer := range slices.Chunk(strings.Split(string(answers), "\x00"), 3) { // name, attribute, value
		plain[answer[0]] = len(answer) == 3 && answer[2] != "lfs"
	}
	return plain
}
