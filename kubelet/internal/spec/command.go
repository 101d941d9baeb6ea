package spec

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/sandbox"
)

// A Variable is one of the container's. Of two with one name, the later counts.
type Variable struct {
	Name string
	Value
}

// Variables are in the order in which they are set.
type Variables []Variable

// Variables returns the container's own. No Service has any, since a guest reaches none.
func (r *Reader) Variables(ctx context.Context) (Variables, error) {
	c := Container(r.pod)
	all := Variables{{"HOSTNAME", plain(cmp.Or(r.pod.Spec.Hostname, r.pod.Name))}}
	for _, from := range c.EnvFrom {
		var values map[string]Value
		var err error
		if ref := from.ConfigMapRef; ref != nil {
			values, err = r.configMap(ctx, ref.Name, ref.Optional, false)
		} else if ref := from.SecretRef; ref != nil {
			values, err = r.secret(ctx, ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			all = append(all, Variable{from.Prefix + key, values[key]})
		}
	}
	for _, v := range c.Env {
		if v.ValueFrom == nil {
			all = append(all, Variable{v.Name, plain(all.expand(v.Value))})
		} else if value, found, err := r.valueFrom(ctx, v.ValueFrom); err != nil {
			return nil, fmt.Errorf("the variable %s: %w", v.Name, err)
		} else if found {
			all = append(all, Variable{v.Name, value})
		}
	}
	return all, nil
}

func (r *Reader) valueFrom(ctx context.Context, from *corev1.EnvVarSource) (_ Value, found bool, _ error) {
	if ref := from.ConfigMapKeyRef; ref != nil {
		values, err := r.configMap(ctx, ref.Name, ref.Optional, false)
		if err != nil {
			return Value{}, false, err
		}
		return pick(values, "ConfigMap "+ref.Name, ref.Key, ref.Optional)
	}
	if ref := from.SecretKeyRef; ref != nil {
		values, err := r.secret(ctx, ref.Name, ref.Optional)
		if err != nil {
			return Value{}, false, err
		}
		return pick(values, "Secret "+ref.Name, ref.Key, ref.Optional)
	}
	value, err := r.downward(from.FieldRef, from.ResourceFieldRef)
	return value, true, err
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand replaces $(NAME) where that is set, and $$ with $.
func (all Variables) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		for _, v := range slices.Backward(all) {
			if match == "$("+v.Name+")" {
				return v.Text
			}
		}
		return match
	})
}

// Command returns what the container runs, and how.
func Command(pod *corev1.Pod, image sandbox.Image, variables Variables) (cmd sandbox.Command, err error) {
	c := Container(pod)
	if len(c.Command) == 0 && image.Origin != nil {
		cmd.Args = slices.Clone(image.Origin.Entrypoint)
		if len(c.Args) == 0 {
			cmd.Args = append(cmd.Args, image.Origin.Cmd...)
		}
	}
	for _, arg := range slices.Concat(c.Command, c.Args) {
		cmd.Args = append(cmd.Args, variables.expand(arg))
	}
	if len(cmd.Args) == 0 {
		return cmd, Invalid.Errorf("Neither the container nor its image has a command")
	}
	for _, v := range variables {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Text)
		if v.Secret != "" {
			cmd.Private = append(cmd.Private, v.Text)
		}
	}
	cmd.Dir = c.WorkingDir
	cmd.User, err = User(pod, image)
	return cmd, err
}
