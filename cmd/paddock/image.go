package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/printable"
	"github.com/paddock/paddock/internal/host/operator"
)

func newImage(a *app) *cobra.Command {
	return parent("image", "Build, import, list and remove golden images", newImageBuild(a), newImageImport(a), newImageList(a), newImageRemove(a))
}

func newImageBuild(a *app) *cobra.Command {
	var opts images.BuildOptions
	var docker dockerfileOptions
	cmd := &cobra.Command{
		Use:   "build [IMAGE]",
		Short: "Build an image from a recipe or a Dockerfile",
		Long: `Build an image from a recipe or a Dockerfile, unless it is up to date.

A recipe runs as root on the host; base, default, dev, agents, e2b and buildah are embedded.
A Dockerfile or devcontainer.json runs in a guarded guest, and needs no sudo. Guests stay
on the image that they were created from, even when its name moves to a newer one.`,
		Example: `  sudo paddock image build
  sudo paddock image build agents
  sudo paddock image build rust --recipe rust.toml
  sudo paddock image build --arch arm64      # named default-arm64
  paddock image build app --dockerfile Dockerfile --allow @docker,@apt
  paddock image build app --dockerfile .devcontainer/devcontainer.json`,
		Args:              asUsed,
		ValidArgsFunction: cobra.FixedCompletions([]string{"base", "default", "dev", "agents", "e2b"}, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				opts.Name = args[0]
			}
			if docker.File != "" {
				return docker.run(a, cmd, opts.Name, opts.Refresh)
			}
			if err := cmp.Or(docker.checkUnused(), operator.NeedRoot("build an image")); err != nil {
				return err
			}
			outcome := "is up to date"
			opts.Progress = func(step string) {
				outcome = "is ready"
				a.progress.Step(step)
			}
			image, err := images.Store(a.home.Images()).Build(cmd.Context(), opts)
			if err != nil {
				return err
			}
			for _, s := range image.Secrets {
				a.progress.Notef(secretInImage, s.Path, s.Kind)
			}
			return report(a, image, func(w io.Writer) {
				fmt.Fprintf(w, "Image %s %s: %s, %s %s, %s.\n", strings.Join(image.Names, ", "), outcome,
					image.Digest.Short(), image.Suite, image.Arch, bytesize.Size(image.RootSize()))
			})
		},
	}
	pathVar(cmd.Flags(), &opts.RecipeFile, "recipe", "build from this TOML `file`")
	choiceVar(cmd.Flags(), &opts.Arch, "arch", "`architecture`: amd64 or arm64 (default: this host's)")
	cmd.Flags().BoolVar(&opts.Refresh, "refresh", false, "build even if nothing has changed, to get newer packages")
	docker.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("dockerfile", "recipe")
	cmd.MarkFlagsMutuallyExclusive("dockerfile", "arch")
	a.jsonFlag(cmd)
	return cmd
}

const secretInImage = "Warning: %s holds a credential (%s), which is now public to every guest of this image."

func newImageList(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List the images",
		Example: "  paddock image ls\n  paddock image ls --json | jq '.[0].packages'",
		Args:    asUsed,
		RunE: func(cmd *cobra.Command, _ []string) error {
			host, err := a.host(cmd.Context())
			if err != nil {
				return err
			}
			all, unreadable := host.Images(cmd.Context())
			err = report(a, all, func(w io.Writer) {
				fmt.Fprintln(w, "NAME\tDIGEST\tSUITE\tARCH\tSIZE\tBUILT\tOWNER\tFROM")
				for _, i := range all {
					from := "a recipe"
					if i.Origin != nil {
						from = fmt.Sprintf("%.100s", printable.Line(i.Origin.Source))
					}
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", cmp.Or(strings.Join(i.Names, ","), "-"), i.Digest.Short(),
						cmp.Or(i.Suite, "-"), i.Arch, i.Size, humanize.Time(i.Built), cmp.Or(i.Owner, "-"), from)
				}
			})
			return cmp.Or(err, unreadable)
		},
	}
	a.jsonFlag(cmd)
	return cmd
}

func newImageRemove(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "rm IMAGE",
		Short:   "Remove an image that no guest uses",
		Long:    "Remove an image, given by name or digest, that no guest uses.\nIf it has several names, only the one given goes.",
		Example: "  sudo paddock image rm dev\n  sudo paddock image rm 4cf217c11b3e",
		Args:    asUsed,
		RunE: func(cmd *cobra.Command, args []string) error {
			host, err := a.host(cmd.Context())
			if err != nil {
				return err
			}
			return host.RemoveImage(cmd.Context(), args[0])
		},
	}
	a.jsonFailureFlag(cmd)
	return cmd
}
