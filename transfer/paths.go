package transfer

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/exclude"
)

// topsOf returns paths relative to dir, none of them inside another.
// Those in asFolder were given with a slash at the end, which leads through a link.
func topsOf(dir string, paths []string) (tops []string, asFolder map[string]bool, err error) {
	all, asFolder := map[string]bool{}, map[string]bool{}
	for _, given := range paths {
		top := path.Clean(given)
		if rest, ok := strings.CutPrefix(top+"/", dir+"/"); ok {
			top = path.Clean(rest)
		}
		if given == "" || top != "." && !isInside(top) {
			return nil, nil, fmt.Errorf("cannot pull %q: it is not inside %s", given, dir)
		}
		all[top] = true
		asFolder[top] = asFolder[top] || top != "." && strings.HasSuffix(strings.TrimSuffix(given, "."), "/")
	}
	return outermost(all), asFolder, nil
}

// outermost returns those of the paths that lie in none of the others.
func outermost(all map[string]bool) []string {
	if len(all) == 0 || all["."] {
		return []string{"."}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(top string) bool {
		above := path.Dir(top)
		for above != "." && !all[above] {
			above = path.Dir(above)
		}
		return above != "."
	})
}

const wildcards = "*?["

// expandPatterns puts in the place of each pattern the paths that it matches.
func (p *pull) expandPatterns(ctx context.Context) error {
	all := map[string]bool{}
	for _, top := range p.tops {
		matches := []string{top}
		if strings.ContainsAny(top, wildcards) {
			var err error
			if matches, err = p.expand(ctx, top); err != nil {
				return err
			}
		}
		for _, match := range matches {
			all[match] = true
		}
	}
	p.tops = outermost(all)
	return nil
}

// expand matches on the host, so that the guest cannot pass off other files as
// matches. If something has that very name, it is the only one.
func (p *pull) expand(ctx context.Context, pattern string) (matches []string, err error) {
	fixed, _ := path.Split(pattern[:strings.IndexAny(pattern, wildcards)])
	rest := pattern[len(fixed):]
	q := search{dir: path.Join(p.Dir, fixed), tops: []string{"."}, prune: p.unentered()}
	if !strings.Contains(rest, "**") {
		q.depth = depth(rest)
	}
	// "**/" also stands for no folder at all. A name that is no valid pattern may still be a file's.
	glob, malformed := regexp.Compile("(?s)^" + strings.ReplaceAll(exclude.GlobToRegexp(rest), ".*/", "(?:.*/)?") + "$")
	var seen load
	literal := false
	err = p.list(ctx, q, func(e entry) error {
		literal = literal || e.path == rest
		if e.path != "." && malformed == nil && glob.MatchString(e.path) && isInside(fixed+e.path) {
			matches = append(matches, fixed+e.path)
		}
		return p.limits.admitListed(&seen, e)
	})
	const cdFailed = 2
	switch {
	case errcode.ExitStatus(err) == cdFailed && fixed != "":
		return nil, p.noSuchPath(fixed)
	case err != nil:
		return nil, err
	case literal:
		return []string{pattern}, nil
	case malformed != nil:
		return nil, fmt.Errorf("cannot pull the pattern %q: %w", pattern, malformed)
	case len(matches) == 0:
		return nil, advice.Wrap(fmt.Errorf("nothing in %s matches the pattern %q", p.Dir, pattern),
			"A * stays within one name. To look in every folder, write **/ before it.")
	}
	return matches, nil
}

func (p *pull) noSuchPath(name string) error {
	return advice.Wrap(fmt.Errorf("cannot pull %q from %s: No such file or directory", name, p.Dir),
		"Paths start at that folder. A dry run with no path lists what it holds.")
}
