package pods

import (
	"cmp"
	"context"
	"io"

	"github.com/virtual-kubelet/virtual-kubelet/errdefs"

	"github.com/paddock/paddock/kubelet/internal/spec"
	"github.com/paddock/paddock/sandbox"
)

// find returns the task of a Pod that the cluster has on this node.
func (m *Manager) find(namespace, name string) (*task, error) {
	for _, t := range m.all() {
		if t.pod.Namespace == namespace && t.pod.Name == name && t.seen.Get() != nil {
			return t, nil
		}
	}
	return nil, errdefs.NotFoundf("this node has no Pod %.64q in %.64q, or keeps it no longer", name, namespace)
}

func (m *Manager) findRunning(namespace, name string) (*task, error) {
	t, err := m.find(namespace, name)
	if err == nil && t.state.Get().Container.State.Running == nil {
		return nil, errdefs.InvalidInputf("the container of %s is not running", name)
	}
	return t, err
}

// Exec runs a command in a Pod's guest, with the container's user, folder and variables.
func (m *Manager) Exec(ctx context.Context, namespace, name string, cmd sandbox.Command) (status int, _ error) {
	t, err := m.findRunning(namespace, name)
	if err != nil {
		return 0, err
	}
	own := t.command.Get()
	if own == nil {
		if own, err = t.recallCommand(ctx); err != nil {
			return 0, err
		}
	}
	cmd.User, cmd.Dir, cmd.Env = own.User, own.Dir, own.Env
	return t.guest.Exec(ctx, cmd)
}

// recallCommand is for a container that an earlier kubelet started. Its variables are
// stored nowhere, so they are read again.
func (t *task) recallCommand(ctx context.Context) (*sandbox.Command, error) {
	image, err := t.guest.Image(ctx)
	if err != nil {
		return nil, err
	}
	variables, err := t.reader().Variables(ctx)
	if err != nil {
		return nil, err
	}
	cmd, err := spec.Command(t.pod, image, variables)
	if err := cmp.Or(err, t.declareAll(ctx, variables)); err != nil {
		return nil, err
	}
	t.command.Set(&cmd)
	return &cmd, nil
}

// Forward joins a stream to a port on the loopback interface of a Pod's guest.
func (m *Manager) Forward(ctx context.Context, namespace, name string, port uint16, stream io.ReadWriter) error {
	t, err := m.findRunning(namespace, name)
	if err != nil {
		return err
	}
	dialer := t.guest.Dialer()
	defer dialer.Close()
	conn, err := dialer.Dial(ctx, port)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	go func() {
		if _, err := io.Copy(conn, stream); err != nil {
			conn.Close()
		} else if half, ok := conn.(interface{ CloseWrite() error }); ok {
			half.CloseWrite()
		}
	}()
	io.Copy(stream, conn) // an error here would end all of kubectl's connections
	return nil
}
