package main

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"

	"github.com/paddock/paddock/internal/dev/containers"
)

// imported compares a guest of an imported image with one of the default image.
func (b *bench) imported(n int) error {
	if err := containers.Make(b.dir, "glibc"); err != nil {
		return err
	}
	create := func(g guest, image string) step {
		return g.paddock("up", "--image", image, "--cpus", fmt.Sprint(b.cpus), "--memory", b.options.memory.String())
	}
	g := unusedName()
	defer g.remove()
	if err := steps(command("paddock", "image", "import", "glibc", "oci-archive:"+b.path("glibc.tar")), create(g, "glibc"))(); err != nil {
		return err
	}
	// The standby goes to the kind that started last.
	revert := func(g guest, s standbys) trial {
		return b.timedWith(s, steps(g.paddock("revert"), g.sh("echo >/tmp/mark")), steps(g.paddock("revert"), g.execTrue()), steps(g.sh("test ! -e /tmp/mark"), g.started(s)))
	}
	start := func(of guest, image string, s standbys) trial {
		return func() (float64, error) {
			g := unusedName()
			defer g.remove()
			return b.timedWith(s, of.paddock("revert"), steps(create(g, image), g.execTrue()), g.started(s))()
		}
	}
	var err error
	for _, s := range []standbys{withStandby, withoutStandby} {
		r := func(what string) row {
			return row{what: thenExec(what+" of an imported image", s), beside: "the default image", unit: seconds, goal: goal{1.2, 1.0}}
		}
		err = errors.Join(err,
			b.compare(r("`revert`"), n, revert(g, s), revert(b.guest, s)),
			b.compare(r("a new guest"), n, start(g, "glibc", s), start(b.guest, "default", s)))
	}
	return err
}

// importing times two sizes of image, after a first import has made the snapshots.
func (b *bench) importing(n int) error {
	peak := row{what: "Peak memory of `image import`", unit: mebibytes, goal: goal{200, 50}}
	for _, image := range []string{"static", "large"} {
		source := "oci-archive:" + b.path(image+".tar")
		var kibibytes int64
		ours := b.timed(steps(), func() error {
			cmd := exec.Command("paddock", "image", "import", image, source)
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w\n%s", err, out)
			}
			kibibytes = max(kibibytes, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			return nil
		}, command("paddock", "image", "rm", image))
		theirs := b.timed(shell("cd %s; rm -rf layout bundle", b.dir),
			shell("cd %s; skopeo copy -q %s oci:layout:it; umoci unpack --image layout:it bundle", b.dir, source), steps())
		if err := containers.Make(b.dir, image); err != nil {
			return err
		}
		_, errOurs := ours()
		_, errTheirs := theirs()
		size, err := output("sh", "-c", `du -sm --apparent-size "$0" | cut -f1`, b.path("bundle/rootfs"))
		if err = errors.Join(errOurs, errTheirs, err); err == nil {
			err = b.compare(row{what: fmt.Sprintf("`image import` of %s MiB", size), beside: "`skopeo copy` and `umoci unpack`", unit: seconds}, n, ours, theirs)
		}
		if err != nil {
			return err
		}
		peak.ours = append(peak.ours, float64(kibibytes)/1024)
	}
	b.add(peak)
	return nil
}
