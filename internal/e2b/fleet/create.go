package fleet

import (
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/errcode"
)

// E2B's default template, and the image that stands for it.
const (
	baseTemplate = "base"
	baseImage    = "e2b"
)

func imageOf(template string) string {
	if template == baseTemplate {
		return baseImage
	}
	return template
}

// CheckTemplate fails unless a snapshot or an image has that name.
func (f *Fleet) CheckTemplate(name string) (err error) {
	if _, ok := f.findSnapshot(name); !ok {
		_, err = f.Host.Image(f.ctx, imageOf(name))
	}
	return err
}

// Create starts a sandbox from an image or a snapshot. Its time begins when it is ready.
func (f *Fleet) Create(ctx context.Context, spec Spec) (Record, error) {
	for _, r := range f.List(live...) {
		if spec.RequestKey != "" && r.RequestKey == spec.RequestKey {
			return r, nil
		}
	}
	policy, err := f.policyFor(ctx, spec.Network)
	if err != nil {
		return Record{}, err
	}
	var made []Record
	if snapshot, ok := f.findSnapshot(spec.Template); ok {
		err = f.change(ctx, snapshot.ID, []State{Snapshot}, func(source *member, from Record) error {
			spec.Env = merged(from.Env, spec.Env)
			made, err = f.make(ctx, spec, 1, f.copyOf(source), func(m *member, r Record) error {
				if err := m.guest.ChangePolicy(f.ctx, layOver(policy)); err != nil {
					return err
				}
				return f.rerun(m, r, spec.Timeout)
			})
			return err
		})
	} else {
		config := f.Size
		config.Image, config.Policy = imageOf(spec.Template), &policy
		made, err = f.make(ctx, spec, 1, nil, func(m *member, r Record) error { return f.run(m, r, spec.Timeout, config) })
	}
	if err != nil {
		return Record{}, err
	}
	return made[0], nil
}

// make makes all of count members, or none. Each is on record before it has a guest, so
// that the next server removes what a kill leaves. If ctx has ended by the time that they
// are ready, nobody will learn their IDs, and they go again.
func (f *Fleet) make(ctx context.Context, spec Spec, count int, fork func(names []string) error, finish func(*member, Record) error) (made []Record, err error) {
	var members []*member
	var names []string
	defer func() {
		for _, m := range members {
			if err != nil {
				f.warnOf(m, "remove", f.remove(m))
			}
			<-m.turn
		}
	}()
	for range count {
		r := newRecord(spec)
		m, err := f.admit(r)
		if err != nil {
			return nil, err
		}
		m.turn <- struct{}{}
		members, names = append(members, m), append(names, r.GuestName())
		if err := f.save(m, r); err != nil {
			return nil, err
		}
	}
	if fork != nil {
		if err := fork(names); err != nil {
			return nil, err
		}
	}
	for _, m := range members {
		if err := finish(m, f.recordOf(m)); err != nil {
			return nil, err
		}
		made = append(made, f.recordOf(m))
	}
	return made, ctx.Err()
}

func (f *Fleet) copyOf(source *member) func([]string) error {
	return func(names []string) error {
		_, err := source.guest.Fork(f.ctx, names...)
		return err
	}
}

// maxForks is what one fork of a guest can make.
const maxForks = 64

// Fork starts copies of a sandbox, with its processes, variables, metadata and network.
func (f *Fleet) Fork(ctx context.Context, id string, count int, timeout time.Duration) (made []Record, err error) {
	if count < 1 || count > maxForks {
		return nil, errcode.Invalid.Errorf("count: a fork makes 1 to %d copies, not %d", maxForks, count)
	}
	err = f.change(ctx, id, live, func(source *member, from Record) error {
		from.Timeout, from.RequestKey = timeout, ""
		made, err = f.make(ctx, from.Spec, count, f.copyOf(source), func(m *member, r Record) error { return f.rerun(m, r, timeout) })
		return err
	})
	return made, err
}

// TakeSnapshot keeps a sandbox as it is, to start others from. The sandbox is paused
// meanwhile: the fork of a running guest would run, and repeat what its source does.
func (f *Fleet) TakeSnapshot(ctx context.Context, id, name string, keepMemory bool) (snapshot Record, err error) {
	if name = untagged(name); name == baseTemplate || len(name) > 128 {
		return Record{}, errcode.Invalid.Errorf("name: a snapshot's has at most 128 bytes, and is not %s", baseTemplate)
	}
	err = f.change(ctx, id, live, func(source *member, from Record) error {
		if from.State == Running {
			if err := f.pause(source, from, true); err != nil {
				return err
			}
		}
		made, err := f.make(ctx, Spec{Template: from.Template, Env: from.Env}, 1, f.copyOf(source), func(m *member, r Record) error {
			if !keepMemory {
				if _, err := m.guest.Stop(f.ctx); err != nil {
					return err
				}
			}
			r.State, r.Started, r.Name, r.Source = Snapshot, now(), name, id
			return f.save(m, r)
		})
		if err == nil {
			snapshot = made[0]
		}
		if from.State == Running {
			err = errors.Join(err, f.rerun(source, from, max(0, time.Until(from.Ends))))
		}
		return err
	})
	return snapshot, err
}

// untagged drops the tag that E2B gives a name that has none.
func untagged(name string) string { return strings.TrimSuffix(name, ":default") }

// Called reports whether a snapshot has this ID or name.
func (r Record) Called(name string) bool {
	return name != "" && (r.ID == untagged(name) || r.Name != "" && r.Name == untagged(name))
}

// findSnapshot takes the newest of a name.
func (f *Fleet) findSnapshot(name string) (Record, bool) {
	for _, r := range f.List(Snapshot) {
		if r.Called(name) {
			return r, true
		}
	}
	return Record{}, false
}

// DeleteSnapshot leaves the sandboxes that were started from it.
func (f *Fleet) DeleteSnapshot(ctx context.Context, name string) error {
	r, ok := f.findSnapshot(name)
	if !ok {
		return errcode.NotFound.Errorf("there is no snapshot %.40q", name)
	}
	return f.change(ctx, r.ID, []State{Snapshot}, func(m *member, _ Record) error { return f.remove(m) })
}

func merged(under, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}
