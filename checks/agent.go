package checks

import (
	"context"
	"fmt"
	"strings"
)

// These checks protect the agent, not the host, so they can trust the guest's answers.
var agentChecks = group{
	name: "agent", title: "The agent is root", promise: agentIsRoot,
	remedy: "Something in the guest has been changed. `sudo paddock revert NAME` restores its root, and keeps /work.",
	checks: []definition{
		{"root", "Commands run as root.",
			prints("0", "id -u")},
		{"sudo", "The user agent becomes root with sudo, and is asked for no password.",
			ofRecipes(prints("0", "setpriv --reuid agent --regid agent --init-groups sudo --non-interactive id -u"))},
		{"containers", "Root can make namespaces and mount filesystems, as a container engine must.",
			prints("mounted", "unshare --mount --net --pid --fork mount -t tmpfs tmpfs /tmp; echo mounted")},
		{"package-sources", "apt has sources to install from.",
			ofRecipes(prints("listed", `uris=$(apt-get indextargets --no-release-info --format '$(URI)'); [ -z "$uris" ] || echo listed`))},
		{"package-install", "apt and dpkg install a package with no prompt.",
			ofRecipes(prints("installed", installPackage))},
	},
}

// ofRecipes is for what every recipe puts into its image, and a container image need not have.
func ofRecipes(check checkFunc) checkFunc {
	return func(ctx context.Context, r *run) (string, error) {
		if image, err := r.Image(); err == nil && image.Origin != nil {
			return "", skip("the image was imported, and has only what it came with")
		}
		return check(ctx, r)
	}
}

// installPackage uses a root and a database of its own, so it neither takes
// the agent's locks nor leaves a trace. With a terminal, apt would give dpkg a
// session of its own, which the signal that ends an interrupted script misses.
const installPackage = `
[ -w /var/lib/dpkg/status ]
mkdir -p apt/deb/DEBIAN apt/root/var/lib/dpkg apt/lists/partial apt/archives/partial
cd apt
export TMPDIR=$PWD
: >root/var/lib/dpkg/status
echo installed >deb/proof
printf 'Package: proof\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: none\n' >deb/DEBIAN/control
dpkg-deb -Znone --build deb proof.deb >/dev/null
echo "Dir::Etc \"$PWD\"; Dir::State \"$PWD\"; Dir::Cache \"$PWD\"; Dir::Log \"$PWD\";
  Dir::State::status \"$PWD/root/var/lib/dpkg/status\";
  Dpkg::Use-Pty false;
  DPkg::Options { \"--root=$PWD/root\"; \"--log=/dev/null\"; \"--force-unsafe-io\"; };" >conf
APT_CONFIG=conf apt-get -qq install ./proof.deb >/dev/null
cat root/proof`

// prints returns a check that script prints want.
func prints(want, script string) checkFunc {
	return func(ctx context.Context, r *run) (string, error) {
		out, err := r.prober.Script(ctx, script)
		if err != nil {
			return "", err
		}
		if out = strings.TrimSpace(out); out != want {
			return "", fmt.Errorf("the guest answered %.100q, not %q", out, want)
		}
		return fmt.Sprintf("the guest answered %q", want), nil
	}
}
