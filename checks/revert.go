package checks

import (
	"context"
	"fmt"
)

// These kill the prober in the guest, so they run last. No agent has used a
// scratch guest, so its answers can be trusted.
var revertChecks = group{
	name: "revert", title: "A revert wipes the root and keeps /work", promise: workIsKept, remedy: reportBug, disruptive: true,
	checks: []definition{
		{"root", "What was changed outside /work is undone.",
			across(controls.revert, "echo new >/etc/changed; rm ${PATH%%:*}/yes; sync", "[ -e /etc/changed ] || [ ! -e ${PATH%%:*}/yes ] || echo undone", "undone")},
		{"processes", "No process outlives it.",
			across(controls.revert, "setsid -f sleep 86399 <&- >&- 2>&-", "pgrep -xf 'sleep 86399' || [ $? != 1 ] || echo gone", "gone")},
		{"work", "/work keeps a file, even one that was never synced.",
			across(controls.revert, "echo kept >/work/reverted", "cat /work/reverted 2>&1 || true", "kept")},
		{"rebuild", "/work outlives destroy, followed by up.",
			across(controls.rebuild, "echo kept >/work/rebuilt", "cat /work/rebuilt 2>&1 || true", "kept")},
	},
}

// across runs the script before, then a revert or the like, then the script
// after, which must print want.
func across(reset func(controls, context.Context) error, before, after, want string) checkFunc {
	return func(ctx context.Context, r *run) (string, error) {
		if _, err := ask(ctx, r.Guest, before); err != nil {
			return "", err
		}
		if err := reset(r.scratch, ctx); err != nil {
			return "", err
		}
		if got, err := ask(ctx, r.Guest, after); err != nil {
			return "", err
		} else if got != want {
			return "", fmt.Errorf("afterwards the guest answered %.100q, not %q", got, want)
		}
		return fmt.Sprintf("afterwards the guest answered %q", want), nil
	}
}
