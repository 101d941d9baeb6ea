package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/sandbox"
)

func newImageImport(a *app) *cobra.Command {
	var opts sandbox.ImportOptions
	cmd := &cobra.Command{
		Use:   "import IMAGE SOURCE",
		Short: "Make an image of a container image",
		Long: `Make an image of a container image, unless it is up to date.

SOURCE is a reference to a registry, docker-archive:FILE or oci-archive:FILE. It is
read with your rights and your Docker logins, and unpacked in a guest with no network.
A user's images are their own, and root's are shared.`,
		Example: `  paddock image import node node:24
  paddock image import ci ghcr.io/example/ci:main
  paddock image import app docker-archive:app.tar`,
		Args: asUsed,
		RunE: func(cmd *cobra.Command, args []string) error {
			host, err := a.host(cmd.Context())
			if err != nil {
				return err
			}
			a.advise("MaxSize", adviceOnImageSize)
			a.advise("Arch", "Choose another image, or another architecture with --arch.")
			made, err := host.ImportImage(cmd.Context(), args[0], args[1], opts)
			if err != nil {
				return err
			}
			a.warnOfSecrets(made.Image)
			return report(a, made, func(w io.Writer) { writeMadeImage(w, args[0], made) })
		},
	}
	choiceVar(cmd.Flags(), &opts.Arch, "arch", "`architecture`: amd64 or arm64 (default: this host's)")
	unpackFlags(cmd.Flags(), &opts.Init, &opts.MaxSize)
	a.jsonFlag(cmd)
	return cmd
}

const adviceOnImageSize = "If the image really is that large, raise --max-size."

func unpackFlags(f *pflag.FlagSet, init *string, maxSize *sandbox.Size) {
	choiceVar(f, init, "init", "the first `program`: systemd or paddock (default: systemd if that is the image's /sbin/init)")
	sizeVar(f, maxSize, "max-size", "refuse an image that unpacks to more (default 16G)")
}

func sizeVar(f *pflag.FlagSet, p *sandbox.Size, name, usage string) {
	f.Var((*bytesize.Size)(p), name, usage)
	f.Lookup(name).DefValue = ""
}

func (a *app) warnOfSecrets(image sandbox.Image) {
	for _, s := range image.Secrets {
		a.progress.Notef(secretInImage, s.Path, s.Kind)
	}
}

func writeMadeImage(w io.Writer, name string, made sandbox.MadeImage) {
	outcome := "is ready"
	if made.UpToDate {
		outcome = "is up to date"
	}
	fmt.Fprintf(w, "Image %s %s: %s, %s, %s.\n", name, outcome, made.Digest.Short(), made.Arch, made.Size)
}

// dockerfileOptions are those of `image build` that go with --dockerfile.
type dockerfileOptions struct {
	sandbox.BuildOptions
	args, allow []string
	flags       *pflag.FlagSet
}

func (o *dockerfileOptions) addFlags(cmd *cobra.Command) {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	pathVar(f, &o.File, "dockerfile", "build this Dockerfile or devcontainer.json `file`, in a guest")
	pathVar(f, &o.Context, "context", "the `folder` whose files the build can use (default: the Dockerfile's)")
	f.StringVar(&o.Target, "target", "", "build this `stage` (default: the last)")
	f.StringArrayVar(&o.args, "build-arg", nil, "set an ARG, as `NAME=VALUE`")
	f.StringSliceVar(&o.allow, "allow", nil, "let the build reach only these `RULES`")
	f.StringSliceVar(&o.Logins, "login", nil, "let the build pull from these `REGISTRIES` with your login, which stays on the host")
	f.BoolVar(&o.AllowSecrets, "allow-secrets", false, "send a context that holds credentials")
	f.IntVar(&o.CPUs, "cpus", 0, "the builder's virtual CPUs (default: as for up)")
	sizeVar(f, &o.Memory, "memory", "the builder's memory (default: as for up)")
	sizeVar(f, &o.Cache, "cache", "size of the disk for the build and its cache (default 32G)")
	unpackFlags(f, &o.Init, &o.MaxSize)
	cmd.Flags().AddFlagSet(f)
	o.flags = f
}

func (o *dockerfileOptions) checkUnused() (err error) {
	o.flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed {
			err = usagef("--%s goes with --dockerfile FILE", f.Name)
		}
	})
	return err
}

func (o *dockerfileOptions) run(a *app, cmd *cobra.Command, name string, refresh bool) (err error) {
	if name == "" {
		return usagef("missing IMAGE")
	}
	o.Refresh, o.Args = refresh, map[string]string{}
	for _, pair := range o.args {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return usagef("--build-arg %.40q is not NAME=VALUE", key)
		}
		o.Args[key] = value
	}
	if o.Allow, err = parseRules(o.allow); err != nil {
		return err
	}
	host, err := a.host(cmd.Context())
	if err != nil {
		return err
	}
	a.advise("MaxSize", adviceOnImageSize)
	a.advise("AllowSecrets", "Whatever enters a guest is public. Leave them out with .dockerignore, or send them with --allow-secrets.")
	built, err := host.BuildImage(cmd.Context(), name, o.BuildOptions)
	if err != nil {
		return err
	}
	a.warnOfSecrets(built.Image)
	return report(a, built, func(w io.Writer) {
		writeMadeImage(w, name, built.MadeImage)
		fmt.Fprintf(w, "`paddock log %s` shows what the build connected to.\n", built.Builder)
	})
}
