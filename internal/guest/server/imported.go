package server

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock/paddock/internal/guest/wire"
)

// An image is what an imported one says of its commands. Other guests have a nil one.
type image struct{ wire.Defaults }

func readImage() *image {
	text, err := os.ReadFile(wire.KitFile)
	if err != nil {
		return nil
	}
	var i image
	logError("read "+wire.KitFile, json.Unmarshal(text, &i))
	return &i
}

// tool returns the path of a program that the server itself runs.
func tool(usual string) string {
	if own := filepath.Join(wire.KitPath, filepath.Base(usual)); unix.Access(own, unix.X_OK) == nil {
		return own
	}
	return usual
}

func hasSystemd() bool { return unix.Access("/run/systemd/system", unix.F_OK) == nil }

// account finds a user, or with no name the one that commands run as.
func (l *launcher) account(user string) (account, error) {
	if l.image == nil {
		return lookUp(l.etc, user)
	}
	if usual, _, _ := strings.Cut(l.image.User, ":"); user == "" || user == usual {
		user = l.image.User
	}
	// As in a container, a number needs no entry, and a group takes the place of all others.
	user, group, hasGroup := strings.Cut(user, ":")
	a, err := lookUp(l.etc, user)
	if uid, isNumber := parseID(user); err != nil && isNumber {
		a, err = account{name: user, home: "/", shell: "/bin/sh", uid: uid}, nil
	}
	if err == nil && hasGroup {
		a.gid, err = lookUpGroup(l.etc, group)
		a.groups = []uint32{a.gid}
	}
	return a, err
}

// worker is whose /work is: the user that the image names, or else agent. Root can
// write there anyway.
func (l *launcher) worker() account {
	name := "agent"
	if l.image != nil && l.image.User != "" {
		name = ""
	}
	a, _ := l.account(name)
	return a
}

// configure adds the image's variables, or for Paddock's own commands the kit.
func (i *image) configure(env environment, setting wire.Setting) {
	switch {
	case i == nil:
	case setting == wire.Tool:
		env["PATH"], env["GIT_EXEC_PATH"] = wire.KitPath+":"+env["PATH"], wire.KitPath
	case setting == wire.Build:
		env.add(i.Env)
		env.extendPath(wire.KitPath)
	default:
		env.add(i.Env)
	}
}

// lendShell returns the kit's shell in place of one that the image lacks, and lets it
// find the kit's programs.
func (i *image) lendShell(program string, env environment, dir string) string {
	if i == nil || !slices.Contains([]string{"sh", "bash", "/bin/sh", "/bin/bash"}, program) {
		return program
	}
	if filepath.IsAbs(program) && unix.Access(program, unix.X_OK) == nil || !filepath.IsAbs(program) && search(program, env["PATH"], dir) != "" {
		return program
	}
	env.extendPath(wire.KitPath)
	return tool(program)
}
