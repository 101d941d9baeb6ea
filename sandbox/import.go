package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/advice"
	"github.com/paddock/paddock/internal/errcode"
	"github.com/paddock/paddock/internal/format/bytesize"
	"github.com/paddock/paddock/internal/format/names"
	"github.com/paddock/paddock/internal/guest/wire"
	"github.com/paddock/paddock/internal/lifecycle"
	"github.com/paddock/paddock/internal/oci/source"
	"github.com/paddock/paddock/internal/paths"
	"github.com/paddock/paddock/internal/service"
)

// ImportOptions are the options of [Host.ImportImage].
type ImportOptions struct {
	// Arch is amd64 or arm64; by default the host's. Another needs the image default-ARCH.
	Arch string
	// Init is "systemd" or "paddock". By default it is systemd if that is the image's /sbin/init.
	Init string
	// MaxSize bounds the layers together, unpacked: 16 GiB if it is zero.
	MaxSize Size
}

// MadeImage is the result of an import or a build.
type MadeImage struct {
	Image
	// UpToDate says that the name stood for this image already.
	UpToDate bool `json:"up_to_date"`
}

// ImportImage makes a container image one of the caller's images, and moves the name to
// it. Root's are shared. The source is a reference to a registry, docker-archive:FILE or
// oci-archive:FILE, and is read with the caller's rights and Docker logins. The layers
// are unpacked in a guest with no network, which counts against a user's quota meanwhile.
func (h *Host) ImportImage(ctx context.Context, name, from string, opts ImportOptions) (_ MadeImage, err error) {
	defer export(ctx, &err)
	i, err := h.newImport(name, opts)
	if err != nil {
		return MadeImage{}, err
	}
	h.announce("Reading %s", from)
	image, err := source.Open(ctx, from, source.Options{Arch: i.base.Arch, Cache: i.cache, MaxSize: i.maxSize})
	if err != nil {
		return MadeImage{}, err
	}
	defer image.Close()
	return i.store(ctx, image)
}

// An importer makes one image.
type importer struct {
	*Host
	name    string
	init    wire.Init
	maxSize bytesize.Size
	base    images.Image
	cache   source.Cache
}

func (h *Host) newImport(name string, opts ImportOptions) (_ importer, err error) {
	i := importer{Host: h, name: name, init: wire.Init(opts.Init), maxSize: bytesize.Size(cmp.Or(opts.MaxSize, 16*GiB))}
	base := "default"
	if opts.Arch != "" && opts.Arch != runtime.GOARCH {
		base += "-" + opts.Arch
	}
	switch {
	case !slices.Contains([]string{"default", "default-amd64", "default-arm64"}, base):
		return i, errcode.Invalid.Errorf("arch: %.40q is neither amd64 nor arm64", opts.Arch)
	case i.init != "" && i.init != wire.InitPaddock && i.init != wire.InitSystemd:
		return i, errcode.Invalid.Errorf("init: %.40q is neither %s nor %s", opts.Init, wire.InitPaddock, wire.InitSystemd)
	case i.maxSize < 0 || i.maxSize > bytesize.TiB:
		return i, errcode.Invalid.Errorf("the limit on an image's size must be above zero, and at most %s", bytesize.TiB)
	case name == base || name == "default" || name == lifecycle.BuilderImage:
		return i, advice.Wrap(errcode.Invalid.Errorf("the image %s is needed to make others", name), "Choose another name.")
	}
	if err := cmp.Or(names.Check("image", name), service.NeedRights(h.inner.Home, "make an image")); err != nil {
		return i, err
	}
	if i.base, err = h.inner.SharedImages().Find(base); err != nil {
		return i, fmt.Errorf("find the kernel and the programs that Paddock adds: %w", err)
	}
	if i.cache = source.Cache(h.inner.Home.Layers()); os.Geteuid() != 0 {
		dir, err := os.UserCacheDir()
		if err != nil {
			return i, err
		}
		i.cache = source.Cache(paths.UserLayers(dir))
	}
	return i, nil
}

// recipe covers all that goes into the image.
func (i importer) recipe(id string) images.Digest {
	return images.Digest(fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, id, i.base.Digest, i.init, wire.KitRevision))))
}

func (i importer) upToDate(id string) (MadeImage, bool) {
	found, ok := i.inner.OwnImages().UpToDate(i.name, i.recipe(id))
	return MadeImage{newImage(found), true}, ok
}

func (i importer) store(ctx context.Context, image *source.Image) (MadeImage, error) {
	if made, ok := i.upToDate(image.ID.String()); ok {
		return made, nil
	}
	i.announce("Fetching and verifying the layers")
	lengths, err := image.Fetch(ctx, i.maxSize, i.meter("Fetching"))
	if err != nil {
		return MadeImage{}, fmt.Errorf("read %s: %w", image.Source, err)
	}
	c := image.Config
	defaults := wire.Defaults{Env: c.Env, User: c.User}
	if c.WorkingDir != "" {
		defaults.WorkingDir = path.Join("/", c.WorkingDir)
	}
	request := wire.Unpacking{Defaults: defaults, Init: i.init, Layers: lengths, MaxSize: int64(i.maxSize)}
	// Few sizes mean few snapshots.
	request.DiskSize = 1 << bits.Len64(uint64(3*request.Length()+i.base.RootSize()+int64(GiB)))
	adoption := lifecycle.Adoption{Name: i.name, Recipe: i.recipe(image.ID.String()), Origin: images.Origin{
		Source: image.Source, Manifest: image.Manifest, ID: image.ID.String(),
		Env: c.Env, User: c.User, WorkingDir: defaults.WorkingDir, Entrypoint: c.Entrypoint, Cmd: c.Cmd,
	}}
	digest, made, err := i.unpackAndAdopt(ctx, image, request, adoption)
	if made.NoRoom { // an empty file takes 35 times the room that it does in a tar
		request.DiskSize *= 16
		digest, made, err = i.unpackAndAdopt(ctx, image, request, adoption)
	}
	if err != nil {
		return MadeImage{}, err
	}
	if made.HasWork {
		i.warn("", errors.New("the image has files in /work, which a guest's own /work hides"))
	}
	stored, err := i.inner.FindImage(string(digest))
	return MadeImage{Image: newImage(stored)}, err
}

func (i importer) unpackAndAdopt(ctx context.Context, image *source.Image, request wire.Unpacking, a lifecycle.Adoption) (digest images.Digest, made wire.Unpacked, err error) {
	g := &Guest{i.Host, names.Guest(wire.UnpackPrefix + strings.ToLower(rand.Text()[:8]))}
	err = service.WithTether(ctx, g.named(), false, func() (err error) {
		if made, err = i.unpack(ctx, g, image, request); err == nil {
			a.Size, a.Origin.Init = bytesize.Size(made.Size), string(made.Init)
			digest, err = service.AdoptImage.Call(ctx, g.named(), a)
		}
		return err
	})
	return digest, made, err
}

func (i importer) unpack(ctx context.Context, g *Guest, image *source.Image, request wire.Unpacking) (wire.Unpacked, error) {
	disk := Size(request.DiskSize)
	config := Config{Image: string(i.base.Digest), CPUs: 1, Memory: GiB, Disk: disk, Work: disk}
	if os.Geteuid() == 0 {
		config.Owner = "root"
	}
	i.announce("Starting a guest to unpack them in")
	if _, err := g.up(ctx, UpOptions{Config: config, Mode: firewall.Offline}, true); err != nil {
		return wire.Unpacked{}, fmt.Errorf("start a guest to unpack the image in: %w", err)
	}
	inner, err := g.open()
	if err != nil {
		return wire.Unpacked{}, err
	}
	i.announce("Unpacking")
	return inner.Unpack(ctx, request, func(ctx context.Context, to io.Writer) error {
		meter := &source.Meter{Total: request.Length(), Report: i.meter("Unpacking")}
		if err := image.WriteLayers(ctx, io.MultiWriter(to, meter), request.Layers); err != nil {
			return err
		}
		i.announce("Making the filesystem")
		return nil
	})
}
