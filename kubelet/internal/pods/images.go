package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
)

// findImage returns one of the host's images by its name, or else imports a reference.
func (t *task) findImage(ctx context.Context) (sandbox.Image, error) {
	c := spec.Container(t.pod)
	// What was fetched for another Pod is not to be had by its name or digest.
	if image, err := t.Host.Image(ctx, c.Image); err == nil && slices.Contains(image.Names, c.Image) && !fetchedName.MatchString(c.Image) {
		return image, nil
	}
	reference, err := t.Registries.Admit(c.Image)
	if err != nil {
		return sandbox.Image{}, err
	}
	name := nameFor(reference)
	turn := t.pullLock(name)
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return sandbox.Image{}, ctx.Err()
	}
	image, err := t.Host.Image(ctx, name)
	if missing := errors.Is(err, sandbox.ErrNotFound); missing && c.ImagePullPolicy == corev1.PullNever {
		return image, delay{neverPull, fmt.Errorf("the image %s is not on this node, and its pull policy is Never", c.Image)}
	} else if !missing && c.ImagePullPolicy != corev1.PullAlways {
		return image, err
	}
	t.tell("Pulling", "Pulling the image %s", reference)
	began := time.Now()
	made, err := t.Host.ImportImage(ctx, name, reference, sandbox.ImportOptions{Init: "paddock"})
	if err == nil {
		t.tell("Pulled", "Pulled the image %s in %s", reference, time.Since(began).Round(time.Millisecond))
	}
	return made.Image, delays(noImage, err)
}

func (m *Manager) pullLock(name string) chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pulls[name] == nil {
		m.pulls[name] = make(chan struct{}, 1)
	}
	return m.pulls[name]
}

// imageID names the image by its content.
func imageID(image sandbox.Image) string {
	if o := image.Origin; o != nil && o.Manifest != "" {
		source, _, _ := strings.Cut(o.Source, "@")
		return source + "@" + o.Manifest
	}
	return "paddock://" + string(image.Digest)
}
