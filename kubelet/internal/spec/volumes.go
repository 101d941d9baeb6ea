package spec

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// tokenVolume starts the name of the volume that the API server adds to every Pod, with
// its service account's token.
const tokenVolume = "kube-api-access-"

type mount struct {
	corev1.VolumeMount
	volume corev1.Volume
}

func mounts(pod *corev1.Pod) (all []mount) {
	for _, m := range Container(pod).VolumeMounts {
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name })
		if i >= 0 && !(strings.HasPrefix(m.Name, tokenVolume) && pod.Spec.Volumes[i].Projected != nil) {
			m.MountPath = path.Join("/", m.MountPath)
			all = append(all, mount{m, pod.Spec.Volumes[i]})
		}
	}
	return all
}

// sources gives any volume of files the form of a projected one.
func (m mount) sources() []corev1.VolumeProjection {
	switch v := m.volume; {
	case v.ConfigMap != nil:
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional}}}
	case v.Secret != nil:
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret.SecretName}, Items: v.Secret.Items, Optional: v.Secret.Optional}}}
	case v.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}}
	case v.Projected != nil:
		return v.Projected.Sources
	}
	return nil
}

func (m mount) permissions(own *int32) fs.FileMode {
	var usual *int32
	switch v := m.volume; {
	case v.ConfigMap != nil:
		usual = v.ConfigMap.DefaultMode
	case v.Secret != nil:
		usual = v.Secret.DefaultMode
	case v.DownwardAPI != nil:
		usual = v.DownwardAPI.DefaultMode
	case v.Projected != nil:
		usual = v.Projected.DefaultMode
	}
	return fs.FileMode(*cmp.Or(own, usual, new(int32(0o644)))).Perm()
}

// A File is a file or a folder that a volume puts in the guest.
type File struct {
	Mode fs.FileMode
	Value
	// Fixed says that it is not renewed while the container runs, as with any subPath.
	Fixed bool
}

// Files returns what the container's volumes hold, by path.
func (r *Reader) Files(ctx context.Context) (map[string]File, error) {
	all := map[string]File{}
	for _, m := range mounts(r.pod) {
		if m.volume.EmptyDir != nil {
			all[m.MountPath] = File{Mode: fs.ModeDir | 0o777, Fixed: true}
			continue
		}
		found := false
		for _, source := range m.sources() {
			files, err := r.project(ctx, m, source)
			if err != nil {
				return nil, fmt.Errorf("the volume %s: %w", m.Name, err)
			}
			for name, file := range files {
				if below, err := filepath.Rel(path.Clean(m.SubPath), name); err == nil && filepath.IsLocal(below) {
					file.Fixed, found = m.SubPath != "", true
					all[path.Join(m.MountPath, below)] = file
				}
			}
		}
		if !found {
			all[m.MountPath] = File{Mode: fs.ModeDir | 0o755, Fixed: true}
		}
	}
	return all, nil
}

// project returns the files of one source, by their paths in the volume.
func (r *Reader) project(ctx context.Context, m mount, source corev1.VolumeProjection) (map[string]File, error) {
	if s := source.ConfigMap; s != nil {
		values, err := r.configMap(ctx, s.Name, s.Optional, true)
		if err != nil {
			return nil, err
		}
		return m.choose(values, "ConfigMap "+s.Name, s.Items, s.Optional)
	}
	if s := source.Secret; s != nil {
		values, err := r.secret(ctx, s.Name, s.Optional)
		if err != nil {
			return nil, err
		}
		return m.choose(values, "Secret "+s.Name, s.Items, s.Optional)
	}
	files := map[string]File{}
	for _, item := range source.DownwardAPI.Items {
		value, err := r.downward(item.FieldRef, item.ResourceFieldRef)
		if err != nil {
			return nil, err
		}
		files[item.Path] = File{Mode: m.permissions(item.Mode), Value: value}
	}
	return files, nil
}

func (m mount) choose(values map[string]Value, from string, items []corev1.KeyToPath, optional *bool) (map[string]File, error) {
	if len(items) == 0 {
		for key := range maps.Keys(values) {
			items = append(items, corev1.KeyToPath{Key: key, Path: key})
		}
	}
	files := map[string]File{}
	for _, item := range items {
		if value, found, err := pick(values, from, item.Key, optional); err != nil {
			return nil, err
		} else if found {
			files[item.Path] = File{Mode: m.permissions(item.Mode), Value: value}
		}
	}
	return files, nil
}
