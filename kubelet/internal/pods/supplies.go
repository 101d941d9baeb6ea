package pods

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
)

// asRoot is not the zero value, which stands for an imported image's user.
var asRoot = sandbox.FileOptions{Privileged: true}

// keepSupplying passes on what has changed in the Pod's ConfigMaps and Secrets.
func (t *task) keepSupplying(ctx context.Context) {
	for sleep(ctx, t.Refresh, nil); ctx.Err() == nil; sleep(ctx, t.Refresh, nil) {
		reader := t.reader()
		errLoans := t.lend(ctx, reader)
		files, err := reader.Files(ctx)
		if err == nil {
			err = t.placeAll(ctx, files, false)
		}
		if err = errors.Join(errLoans, err); err != nil && ctx.Err() == nil {
			t.warn("FailedToRenew", "%v", err)
		}
	}
}

// lend gives the broker the Secrets that have changed, and takes back those that were deleted.
func (t *task) lend(ctx context.Context, reader *spec.Reader) (failures error) {
	for _, name := range spec.Lent(t.pod) {
		loan, err := reader.Loan(ctx, name)
		if apierrors.IsNotFound(err) {
			delete(t.lent, name)
			if _, errRemove := t.guest.RemoveSecret(ctx, name); !errors.Is(errRemove, sandbox.ErrNotFound) {
				err = errors.Join(err, errRemove)
			}
		} else if err == nil && !reflect.DeepEqual(t.lent[name], loan) {
			if _, err = t.guest.AddSecret(ctx, loan.Secret, loan.Value); err == nil {
				t.lent[name] = loan
			}
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

// placeAll writes the files that have changed, and removes those that the volumes have lost.
func (t *task) placeAll(ctx context.Context, files map[string]spec.File, atStart bool) error {
	if atStart {
		clear(t.placed)
	}
	paths := slices.Sorted(maps.Keys(files))
	renewable := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return files[path].Fixed })
	if before := t.state.Get().Renewable; !slices.Equal(before, renewable) {
		for _, path := range without(before, paths) {
			if err := t.guest.RemoveFile(ctx, path, asRoot); err != nil && !errors.Is(err, sandbox.ErrNotFound) {
				return err
			}
			delete(t.placed, path)
		}
		t.change(func(r *record) { r.Renewable = renewable })
	}
	for _, path := range paths {
		if file := files[path]; file != t.placed[path] && (atStart || !file.Fixed) {
			if err := t.place(ctx, path, file); err != nil {
				return err
			}
			t.placed[path] = file
		}
	}
	return nil
}

func (t *task) place(ctx context.Context, path string, file spec.File) error {
	owner, err := t.asOwner(ctx)
	if err != nil {
		return err
	}
	var made sandbox.FileInfo
	if file.Mode.IsDir() {
		err = t.makeFolder(ctx, path, owner)
	} else if err = t.declare(ctx, file.Value); err == nil {
		made, err = t.guest.WriteFile(ctx, path, strings.NewReader(file.Text), sandbox.WriteOptions{FileOptions: owner})
	}
	if err == nil && made.Mode != file.Mode {
		_, err = t.guest.ChangeMode(ctx, path, file.Mode.Perm(), asRoot)
	}
	return err
}

// asOwner gives what is made to the container's user.
func (t *task) asOwner(ctx context.Context) (owner sandbox.FileOptions, _ error) {
	image, err := t.guest.Image(ctx)
	if err == nil {
		owner.User, err = spec.User(t.pod, image)
	}
	owner.Privileged = true
	return owner, err
}

func (t *task) makeFolder(ctx context.Context, path string, owner sandbox.FileOptions) error {
	if _, err := t.guest.MakeFolder(ctx, path, owner); !errors.Is(err, sandbox.ErrExists) {
		return err
	}
	return nil
}

// declare lists a Secret's value as exposed. That comes before it enters the guest.
func (t *task) declare(ctx context.Context, value spec.Value) error {
	if value.Secret == "" {
		return nil
	}
	if err := t.guest.DeclareExposed(ctx, value.Secret, []byte(value.Text)); err != nil {
		return err
	}
	t.warn("SecretExposed", "%s enters the guest, and so is public. Rotate it, or lend it instead", value.Secret)
	return nil
}

func (t *task) declareAll(ctx context.Context, variables spec.Variables) error {
	for _, v := range variables {
		if err := t.declare(ctx, v.Value); err != nil {
			return err
		}
	}
	return nil
}
