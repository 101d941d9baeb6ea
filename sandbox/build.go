package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/oci/dockerfile"
	"github.com/paddock/paddock/internal/oci/mirror"
	"github.com/paddock/paddock/internal/oci/source"
	"github.com/paddock/paddock/internal/service"
)

// BuildOptions are the options of [Host.BuildImage].
type BuildOptions struct {
	// File is a Dockerfile, or a devcontainer.json that names one or an image.
	File string
	// Context is the folder whose files the build can use: by default, the Dockerfile's.
	// For a devcontainer.json it is the project, outside which that can name nothing.
	Context string
	Target  string            // the stage to build; the last if it is empty
	Args    map[string]string // for ARG
	// Refresh fetches the base images again, and uses no cached step.
	Refresh bool

	// Allow, if it has any rule, is all that the build can reach.
	Allow []firewall.Rule
	// Logins are the registries that the build may pull from with the caller's login,
	// which stays on the host.
	Logins []string
	// AllowSecrets sends a context that holds credentials, and lists them as exposed.
	AllowSecrets bool

	// CPUs and Memory are the builder's, as in [Config]. Cache is the size of its /work,
	// which only grows: at first 32 GiB.
	CPUs          int
	Memory, Cache Size

	// Init and MaxSize are as in [ImportOptions].
	Init    string
	MaxSize Size
}

// BuiltImage is the result of [Host.BuildImage].
type BuiltImage struct {
	MadeImage
	// Builder is the name whose log has the build's connections, also after a failure.
	Builder string `json:"builder"`
	// NotApplied names the keys of a devcontainer.json that had no effect.
	NotApplied []string `json:"not_applied,omitempty"`
}

// BuildImage has buildah build a Dockerfile in a guarded guest, and imports the result as
// [Host.ImportImage] would. Nothing of the build runs on the host. The guest is then
// destroyed, but its /work stays as the cache for the next build of that name.
func (h *Host) BuildImage(ctx context.Context, name string, opts BuildOptions) (built BuiltImage, err error) {
	defer export(ctx, &err)
	i, err := h.newImport(name, ImportOptions{Init: opts.Init, MaxSize: opts.MaxSize})
	if err != nil {
		return built, err
	}
	plan, err := dockerfile.Load(opts.File, opts.Context)
	if err != nil {
		return built, err
	}
	maps.Copy(plan.Args, opts.Args)
	plan.Target = cmp.Or(opts.Target, plan.Target)
	if built.NotApplied = plan.NotApplied; len(plan.NotApplied) > 0 {
		h.warn("", fmt.Errorf("these settings of %s are not applied: %.2000s", plan.File, strings.Join(plan.NotApplied, ", ")))
	}
	logins, err := mirror.New(ctx, opts.Logins)
	if err != nil {
		return built, err
	}
	archive, err := i.cache.TempFile()
	if err != nil {
		return built, err
	}
	defer archive.Close()

	g := h.builderOf(name)
	built.Builder = g.Name()
	err = service.WithTether(ctx, g.named(), true, func() error {
		builder, err := g.upAsBuilder(ctx, opts)
		if err != nil {
			return err
		}
		id, err := builder.Build(ctx, lifecycle.BuildOptions{Plan: plan, Mirror: logins, Refresh: opts.Refresh, AllowSecrets: opts.AllowSecrets})
		if err != nil {
			return err
		}
		if made, ok := i.upToDate(id); ok {
			built.MadeImage = made
			return nil
		}
		return builder.ExportBuilt(ctx, archive, i.maxSize)
	})
	if err != nil || built.UpToDate {
		return built, err
	}
	image, err := source.ReadArchive(ctx, archive, source.DockerArchive, "", i.base.Arch)
	if err != nil {
		return built, fmt.Errorf("read what was built: %w", err)
	}
	image.Source, image.Manifest = "dockerfile:"+plan.File, ""
	built.MadeImage, err = i.store(ctx, image)
	return built, err
}

func (h *Host) builderOf(image string) *Guest {
	return &Guest{h, h.inner.Builder(os.Geteuid(), image).Files.Name}
}

func (g *Guest) upAsBuilder(ctx context.Context, opts BuildOptions) (*lifecycle.Guest, error) {
	image, err := service.EnsureBuilder.CallHost(ctx, g.host.inner, none)
	if err != nil {
		return nil, err
	}
	up := UpOptions{Config: Config{Image: string(image), CPUs: opts.CPUs, Memory: opts.Memory, Work: opts.Cache}, Allow: opts.Allow}
	if _, err := g.Work(ctx); err != nil {
		up.Work = cmp.Or(up.Work, 32*GiB)
	}
	if len(opts.Allow) > 0 {
		up.Mode = firewall.Listed
	}
	g.host.announce("Starting the builder %s", g.name)
	if _, err := g.Up(ctx, up); err != nil {
		return nil, err
	}
	return g.open()
}
