package pods

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
)

// supplies are what a guest gets from ConfigMaps and Secrets, and gets anew when those change.
type supplies struct {
	files map[string]spec.File
	loans []spec.Loan
}

func readSupplies(ctx context.Context, r *spec.Reader) (s supplies, err error) {
	if s.files, err = r.Files(ctx); err == nil {
		s.loans, err = r.Loans(ctx)
	}
	return s, err
}

func (t *task) keepSupplying(ctx context.Context) {
	for sleep(ctx, t.Refresh, nil); ctx.Err() == nil; sleep(ctx, t.Refresh, nil) {
		s, err := readSupplies(ctx, t.reader())
		if err == nil {
			err = t.supply(ctx, s, false)
		}
		if err != nil && ctx.Err() == nil {
			t.warn("FailedMount", "The guest keeps what it has: %v", err)
		}
	}
}

// supply gives the guest what has changed.
func (t *task) supply(ctx context.Context, s supplies, atStart bool) error {
	if t.placed == nil {
		t.placed, t.lent = map[string]spec.File{}, map[string]spec.Loan{}
	}
	for _, loan := range s.loans {
		if !reflect.DeepEqual(t.lent[loan.Label], loan) {
			if _, err := t.guest.AddSecret(ctx, loan.Secret, loan.Value); err != nil {
				return err
			}
			t.lent[loan.Label] = loan
		}
	}
	for path, file := range t.placed {
		if _, stays := s.files[path]; !stays && !file.Fixed {
			if err := t.guest.RemoveFile(ctx, path, sandbox.FileOptions{}); err != nil && !errors.Is(err, sandbox.ErrNotFound) {
				return err
			}
			delete(t.placed, path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.files)) {
		if file := s.files[path]; file != t.placed[path] && (atStart || !file.Fixed) {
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
		err = t.makeFolder(ctx, path)
	} else if err = t.declare(ctx, file.Value); err == nil {
		made, err = t.guest.WriteFile(ctx, path, strings.NewReader(file.Text), sandbox.WriteOptions{FileOptions: owner})
	}
	if err == nil && made.Mode != file.Mode {
		_, err = t.guest.ChangeMode(ctx, path, file.Mode.Perm(), sandbox.FileOptions{})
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

func (t *task) makeFolder(ctx context.Context, path string) error {
	owner, err := t.asOwner(ctx)
	if err == nil {
		_, err = t.guest.MakeFolder(ctx, path, owner)
	}
	if errors.Is(err, sandbox.ErrExists) {
		return nil
	}
	return err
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
