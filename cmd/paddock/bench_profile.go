package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/internal/bench/profile"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/sandbox"
)

func newBenchProfile(a *app) *cobra.Command {
	return parent("profile", "Name the machines on which benchmarks run",
		newBenchProfileSet(a), newBenchProfileList(a), newBenchProfileRemove(a))
}

func newBenchProfileSet(a *app) *cobra.Command {
	var p profile.Profile
	cmd := &cobra.Command{
		Use:   "set PROFILE",
		Short: "Create or replace a profile",
		Example: `  paddock bench profile set fresh --runner guest --image dev --cpus 4
  paddock bench profile set warm --runner guest --from prepared
  paddock bench profile set vm --runner guest --guest default --revert
  paddock bench profile set here --runner local
  paddock bench profile set gpu --runner ssh --host gpu-box --root bench --unprivileged
  paddock bench profile set cloud --runner e2b --template base --key-env E2B_API_KEY`,
		Args: asUsed,
		RunE: func(_ *cobra.Command, args []string) error {
			p.Name = args[0]
			asFlag := func(key, format string, args ...any) error {
				return fmt.Errorf("--%s: %s", strings.ReplaceAll(key, "_", "-"), fmt.Sprintf(format, args...))
			}
			if err := cmp.Or(names.Check("profile", p.Name), p.Validate(asFlag)); err != nil {
				return usageError{err}
			}
			if err := profile.Set(p); err != nil {
				return err
			}
			a.progress.Notef("Profile %s runs on %s.", p.Name, p.Where())
			return nil
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	choiceVar(f, &p.Runner, "runner", "the `kind` of machine: guest, local, ssh or e2b")
	f.StringVar(&p.Guest, "guest", "", "guest: its `name`")
	f.BoolVar(&p.Revert, "revert", false, "guest: revert it before each trial")
	f.StringVar(&p.Image, "image", "", "guest: make a fresh one of this `image` for each trial")
	f.StringVar(&p.From, "from", "", "guest: fork this `guest` for each trial")
	f.IntVar(&p.CPUs, "cpus", 0, "guest: the virtual CPUs of a fresh one (default: as for up)")
	sizeVar(f, (*sandbox.Size)(&p.Memory), "memory", "guest: the memory of a fresh one (default: as for up)")
	f.StringVar(&p.Host, "host", "", "ssh: an `alias` from your SSH configuration")
	f.StringVar(&p.Root, "root", "", "ssh: the `folder` to work in, absolute or relative to the account's home")
	f.BoolVar(&p.Unprivileged, "unprivileged", false, "ssh: refuse an account that is root or has passwordless sudo")
	f.StringVar(&p.Template, "template", "", "e2b: the template's `name` or id")
	f.StringVar(&p.KeyEnv, "key-env", "", "e2b: the `variable` that holds the API key")
	cmd.MarkFlagRequired("runner")
	return cmd
}

func newBenchProfileList(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List your profiles",
		Example: "  paddock bench profile ls",
		Args:    asUsed,
		RunE: func(*cobra.Command, []string) error {
			profiles, unreadable := profile.List()
			return cmp.Or(report(a, profiles, func(w io.Writer) {
				fmt.Fprintln(w, "PROFILE\tRUNNER\tRUNS ON")
				for _, p := range profiles {
					fmt.Fprintf(w, "%s\t%s\t%s\n", p.Name, p.Runner, p.Where())
				}
			}), unreadable)
		},
	}
	a.jsonFlag(cmd)
	return cmd
}

func newBenchProfileRemove(*app) *cobra.Command {
	return &cobra.Command{
		Use:     "rm PROFILE",
		Short:   "Remove a profile; runs keep the copy that they froze",
		Example: "  paddock bench profile rm cloud",
		Args:    asUsed,
		RunE:    func(_ *cobra.Command, args []string) error { return profile.Remove(args[0]) },
	}
}
