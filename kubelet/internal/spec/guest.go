package spec

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/sandbox"
)

var knownResources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

// These do not depend on the host, so that a Pod gets the same guest on every node.
const (
	usualMemory, leastMemory = sandbox.GiB, 256 * sandbox.MiB
	usualWork, leastWork     = 100 * sandbox.GiB, 64 * sandbox.MiB
	usualRoot                = 20 * sandbox.GiB
)

// Guest returns the settings of the Pod's guest, but for its policy.
func Guest(pod *corev1.Pod, image sandbox.Image) sandbox.Config {
	config := sandbox.Config{
		Image:  string(image.Digest),
		CPUs:   int(amount(pod, corev1.ResourceCPU, 1, 1)),
		Memory: amount(pod, corev1.ResourceMemory, usualMemory, leastMemory),
		Work:   amount(pod, corev1.ResourceEphemeralStorage, usualWork, leastWork),
		Disk:   max(usualRoot, image.Size),
	}
	// An emptyDir outlives a restart, which is a revert. One under /work does so anyway,
	// and one under /dev or /run is in memory.
	for _, m := range mounts(pod) {
		if m.volume.EmptyDir != nil && (sandbox.Config{Persist: []string{m.MountPath}}).Validate() == nil {
			config.Persist = append(config.Persist, m.MountPath)
		}
	}
	return config
}

// amount is the container's limit, rounded up. With none, it is at least what was requested.
func amount(pod *corev1.Pod, name corev1.ResourceName, usual, least sandbox.Size) sandbox.Size {
	resources := Container(pod).Resources
	if limit := resources.Limits[name]; !limit.IsZero() {
		return max(sandbox.Size(limit.Value()), least)
	}
	request := resources.Requests[name]
	return max(sandbox.Size(request.Value()), usual)
}

// Fits refuses a guest that is larger than the whole quota, in which an imported image counts too.
func Fits(config sandbox.Config, image sandbox.Image, quota sandbox.Quota) error {
	roots := config.Disk
	if image.Owner != "" {
		roots += image.Size
	}
	if config.CPUs <= quota.CPUs && config.Memory <= quota.Memory && config.Work <= quota.Disk-roots {
		return nil
	}
	return Forbidden.Errorf("The guest would take %d CPUs, %s of memory, a /work of %s and %s more of disk, and the node's whole quota is %d CPUs, %s and %s",
		config.CPUs, config.Memory, config.Work, roots, quota.CPUs, quota.Memory, quota.Disk)
}

// User returns whom the container's commands run as. It is empty for the image's own.
func User(pod *corev1.Pod, image sandbox.Image) (string, error) {
	all := cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	own := cmp.Or(Container(pod).SecurityContext, &corev1.SecurityContext{})
	uid, gid := cmp.Or(own.RunAsUser, all.RunAsUser), cmp.Or(own.RunAsGroup, all.RunAsGroup)

	user := "0"
	if uid != nil {
		user = fmt.Sprint(*uid)
	} else if image.Origin != nil && image.Origin.User != "" {
		user, _, _ = strings.Cut(image.Origin.User, ":")
	}
	// A name could stand for root.
	if isSet(cmp.Or(own.RunAsNonRoot, all.RunAsNonRoot)) && (strings.Trim(user, "0") == "" || strings.Trim(user, "0123456789") != "") {
		return "", Invalid.Errorf("The container has runAsNonRoot, and would run as the user %.40q: set runAsUser", user)
	}
	switch {
	case gid != nil && image.Origin == nil:
		return "", Unsupported.Errorf("A Paddock node supports runAsGroup only for a container image")
	case gid != nil:
		return fmt.Sprint(user, ":", *gid), nil
	case uid != nil:
		return user, nil
	}
	return "", nil
}
