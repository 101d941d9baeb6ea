// Package spec reads a Pod: what guest it needs, what goes into that, and what it asks
// for that a guest cannot give.
package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A Refusal is why a Pod cannot run on this node, however long it waits.
type Refusal struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
}

func (r *Refusal) Error() string { return r.Message }

// Reason is the one word that a status or an event gives.
type Reason string

// The reasons for a refusal.
const (
	Unsupported Reason = "Unsupported"
	Invalid     Reason = "Invalid"
	Forbidden   Reason = "Forbidden"
)

// Errorf returns a refusal for that reason.
func (r Reason) Errorf(format string, args ...any) *Refusal {
	return &Refusal{r, fmt.Sprintf(format, args...)}
}

// Container returns the one container of a Pod that has passed Check.
func Container(pod *corev1.Pod) *corev1.Container { return &pod.Spec.Containers[0] }

// Check refuses a Pod that would not behave as it is written, and names all that is in the way.
func Check(pod *corev1.Pod) error {
	s, c := pod.Spec, Container(pod)
	asked := map[string]bool{
		"several containers":    len(s.Containers) > 1,
		"initContainers":        len(s.InitContainers) > 0,
		"hostNetwork":           s.HostNetwork,
		"hostPID":               s.HostPID,
		"hostIPC":               s.HostIPC,
		"hostPort":              slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }),
		"hostAliases":           len(s.HostAliases) > 0,
		"dnsConfig":             s.DNSConfig != nil,
		"readinessGates":        len(s.ReadinessGates) > 0,
		"resourceClaims":        len(s.ResourceClaims) > 0,
		"resources for the Pod": s.Resources != nil,
		"sysctls":               s.SecurityContext != nil && len(s.SecurityContext.Sysctls) > 0,

		"livenessProbe":                c.LivenessProbe != nil,
		"readinessProbe":               c.ReadinessProbe != nil,
		"startupProbe":                 c.StartupProbe != nil,
		"lifecycle":                    c.Lifecycle != nil,
		"stdin":                        c.Stdin,
		"tty":                          c.TTY,
		"volumeDevices":                len(c.VolumeDevices) > 0,
		"a container's restartPolicy":  c.RestartPolicy != nil,
		"readOnlyRootFilesystem":       c.SecurityContext != nil && isSet(c.SecurityContext.ReadOnlyRootFilesystem),
		"a variable from a fileKeyRef": slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.ValueFrom != nil && v.ValueFrom.FileKeyRef != nil }),
	}
	for name := range c.Resources.Requests {
		asked["the resource "+string(name)] = !slices.Contains(knownResources, name)
	}
	for _, v := range s.Volumes {
		asked[fmt.Sprintf("the volume %s (%s)", v.Name, kindOf(&v.VolumeSource))] =
			v.ConfigMap == nil && v.Secret == nil && v.DownwardAPI == nil && v.Projected == nil && v.EmptyDir == nil
	}
	seen := map[string]bool{}
	for _, m := range mounts(pod) {
		asked["the subPathExpr of "+m.MountPath] = m.SubPathExpr != ""
		if m.volume.EmptyDir != nil {
			asked["the emptyDir "+m.Name+" in two places"], seen[m.Name] = seen[m.Name], true
		}
		for _, source := range m.sources() {
			asked[fmt.Sprintf("the %s in the volume %s", kindOf(&source), m.Name)] = source.ConfigMap == nil && source.Secret == nil && source.DownwardAPI == nil
		}
	}
	maps.DeleteFunc(asked, func(_ string, is bool) bool { return !is })
	if len(asked) > 0 {
		return Unsupported.Errorf("A Paddock node does not support %s", strings.Join(slices.Sorted(maps.Keys(asked)), ", "))
	}
	return checkAnnotations(pod)
}

// kindOf names the field that is set in a union, as a manifest spells it.
func kindOf[T corev1.VolumeSource | corev1.VolumeProjection](union *T) string {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(union)
	return strings.Join(slices.Sorted(maps.Keys(fields)), " and ")
}

func isSet(flag *bool) bool { return flag != nil && *flag }
