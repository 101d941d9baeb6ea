package repo

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock/paddock/internal/errcode"
)

var objectID = regexp.MustCompile(`^(?:[0-9a-f]{40}|[0-9a-f]{64})$`)

// An object is what git knows of a name. Its id is empty if there is no such object.
type object struct {
	id, kind string
	size     int64
}

// lookUp returns an object for each of names, in order.
func (r *repository) lookUp(ctx context.Context, names ...string) ([]object, error) {
	if len(names) == 0 {
		return nil, nil
	}
	out, err := r.git(ctx, joined(names, "\n"), "cat-file", "--batch-check", "--buffer")
	if err != nil {
		return nil, err
	}
	found := make([]object, len(names))
	for i, line := range strings.SplitN(out, "\n", len(names)) {
		found[i] = parseObject(line)
	}
	return found, nil
}

func parseObject(line string) object {
	fields := strings.Fields(line)
	if len(fields) != 3 {
		return object{}
	}
	size, _ := strconv.ParseInt(fields[2], 10, 64)
	return object{fields[0], fields[1], size}
}

// sift sorts ids into those that the repository has and those that it lacks.
func (r *repository) sift(ctx context.Context, ids []string) (has, lacks []string, err error) {
	ids = distinct(ids...)
	found, err := r.lookUp(ctx, ids...)
	for i, o := range found {
		if o.id != "" {
			has = append(has, ids[i])
		} else {
			lacks = append(lacks, ids[i])
		}
	}
	return has, lacks, err
}

// distinct returns those of ids that are not empty, each once.
func distinct(ids ...string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id string) bool { return id == "" })
}

// unreached lists the objects that tips lead to and no branch or other ref does.
// It fails if any of them is missing.
func (r *repository) unreached(ctx context.Context, tips []string) ([]string, error) {
	if len(tips) == 0 {
		return nil, nil
	}
	// What only a stash, a remote's branch or a detached HEAD holds may soon be gone.
	out, err := r.git(ctx, joined(tips, "\n"), "rev-list", "--objects", "--no-object-names", "--stdin",
		"--not", "--branches", "--tags", "--glob=refs/paddock/*")
	return strings.Fields(out), err
}

// readBlobs hands visit each of the blobs, in order.
func (r *repository) readBlobs(ctx context.Context, ids []string, visit func(i int, size int64, content io.Reader) error) error {
	if len(ids) == 0 {
		return nil
	}
	return pipe(func(w io.Writer) error {
		return r.run(ctx, strings.NewReader(joined(ids, "\n")), w, "git", "cat-file", "--batch", "--buffer")
	}, func(from io.Reader) error {
		in := bufio.NewReaderSize(from, 64<<10)
		for i, id := range ids {
			line, err := in.ReadString('\n')
			blob := parseObject(line)
			if blob.id == "" {
				return cmp.Or(err, fmt.Errorf("%s lacks the object %s", r.dir, id))
			}
			content := &io.LimitedReader{R: in, N: blob.size}
			if err := visit(i, blob.size, content); err != nil {
				return err
			}
			if _, err := in.Discard(int(content.N) + 1); err != nil {
				return err
			}
		}
		return nil
	})
}

// emptyTree is known to git even where it is not stored.
func (r *repository) emptyTree() string {
	if r.format == "sha256" {
		return "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
	}
	return "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
}

// noObject is the id by which git means none.
func (r *repository) noObject() string { return strings.Repeat("0", len(r.emptyTree())) }

// id runs git for the id of an object.
func (c checkout) id(ctx context.Context, args ...string) (string, error) {
	out, err := c.git(ctx, "", args...)
	if err == nil && !objectID.MatchString(out) {
		return "", garbled(out)
	}
	return out, err
}

// commit makes a commit of tree. Empty parents are left out.
func (c checkout) commit(ctx context.Context, tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", "--no-gpg-sign", "-m", message, tree}
	for _, parent := range parents {
		if parent != "" {
			args = append(args, "-p", parent)
		}
	}
	return c.id(ctx, args...)
}

// undated returns c making the same commit from the same files, whenever it does so.
func (c checkout) undated() checkout {
	return c.with("GIT_AUTHOR_DATE=@946684800 +0000", "GIT_COMMITTER_DATE=@946684800 +0000")
}

// isAncestor reports whether the history of tip holds commit.
func (r *repository) isAncestor(ctx context.Context, commit, tip string) (bool, error) {
	if commit == tip || commit == "" || tip == "" {
		return commit == tip || commit == "", nil
	}
	_, err := r.git(ctx, "", "merge-base", "--is-ancestor", commit, tip)
	if errcode.ExitStatus(err) == 1 {
		return false, nil
	}
	return err == nil, err
}

func garbled(text string) error { return fmt.Errorf("git's answer makes no sense: %.100q", text) }
