package server

import (
	"cmp"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// account is a user of the guest. Package os/user knows no shells.
type account struct {
	name, home, shell, gecos string
	uid, gid                 uint32
	groups                   []uint32
	groupNames               map[uint32]string
}

// lookUp finds a user by name or number in the files under etc. Root is found
// even if they are missing or damaged.
func lookUp(etc, user string) (account, error) {
	user = cmp.Or(user, "root")
	for f := range records(filepath.Join(etc, "passwd"), 7) {
		uid, okUID := parseID(f[2])
		gid, okGID := parseID(f[3])
		if !okUID || !okGID || f[0] != user && f[2] != user {
			continue
		}
		a := account{name: f[0], home: f[5], shell: cmp.Or(f[6], "/bin/sh"), gecos: f[4], uid: uid, gid: gid}
		a.groups, a.groupNames = []uint32{gid}, map[uint32]string{}
		for g := range records(filepath.Join(etc, "group"), 4) {
			switch id, ok := parseID(g[2]); {
			case ok && id == gid:
				a.groupNames[id] = g[0]
			case ok && slices.Contains(strings.Split(g[3], ","), a.name):
				a.groups, a.groupNames[id] = append(a.groups, id), g[0]
			}
		}
		return a, nil
	}
	if user == "root" {
		return account{name: "root", home: "/root", shell: "/bin/sh"}, nil
	}
	return account{}, fmt.Errorf("the guest has no user %q", user)
}

func lookUpGroup(etc, group string) (uint32, error) {
	for f := range records(filepath.Join(etc, "group"), 4) {
		if f[0] == group {
			group = f[2]
			break
		}
	}
	if id, ok := parseID(group); ok {
		return id, nil
	}
	return 0, fmt.Errorf("the guest has no group %q", group)
}

func records(path string, width int) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for line := range strings.SplitSeq(readConfig(path), "\n") {
			if fields := strings.Split(line, ":"); len(fields) == width && !yield(fields) {
				return
			}
		}
	}
}

func parseID(s string) (uint32, bool) {
	id, err := strconv.ParseUint(s, 10, 32)
	return uint32(id), err == nil
}
