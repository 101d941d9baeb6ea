package spec

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/sandbox"
)

// A Getter is a client for one kind of object, in the Pod's namespace.
type Getter[T any] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (*T, error)
}

// A Reader looks up what a Pod refers to. It asks for each object once, so all that it
// returns is of one version. An error that is no [Refusal] may pass.
type Reader struct {
	pod        *corev1.Pod
	host       netip.Addr
	configMaps *once[corev1.ConfigMap]
	secrets    *once[corev1.Secret]
}

// NewReader returns one that has asked for nothing yet.
func NewReader(pod *corev1.Pod, host netip.Addr, configMaps Getter[corev1.ConfigMap], secrets Getter[corev1.Secret]) *Reader {
	return &Reader{pod, host, &once[corev1.ConfigMap]{configMaps, map[string]*corev1.ConfigMap{}}, &once[corev1.Secret]{secrets, map[string]*corev1.Secret{}}}
}

type once[T any] struct {
	from Getter[T]
	got  map[string]*T
}

// get returns an empty object for an optional one that is missing.
func (o *once[T]) get(ctx context.Context, name string, optional *bool) (*T, error) {
	if object := o.got[name]; object != nil {
		return object, nil
	}
	object, err := o.from.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && isSet(optional) {
		return new(T), nil
	} else if err == nil {
		o.got[name] = object
	}
	return object, err
}

// A Value is on its way into a guest.
type Value struct {
	Text string
	// Secret, if the value is of one, says which. It is then to be listed as exposed first.
	Secret string
}

func plain(text string) Value { return Value{Text: text} }

func (r *Reader) configMap(ctx context.Context, name string, optional *bool, withBinary bool) (map[string]Value, error) {
	object, err := r.configMaps.get(ctx, name, optional)
	if err != nil {
		return nil, err
	}
	values := map[string]Value{}
	for key, text := range object.Data {
		values[key] = plain(text)
	}
	for key, data := range object.BinaryData {
		if withBinary {
			values[key] = plain(string(data))
		}
	}
	return values, nil
}

// secret is the only way by which a Secret gets into a guest.
func (r *Reader) secret(ctx context.Context, name string, optional *bool) (map[string]Value, error) {
	if slices.Contains(Lent(r.pod), name) {
		return nil, Invalid.Errorf("The Secret %s is to be lent, so it cannot be mounted or be in a variable", name)
	}
	object, err := r.secrets.get(ctx, name, optional)
	if err != nil {
		return nil, err
	}
	if object.Type == corev1.SecretTypeServiceAccountToken {
		return nil, Forbidden.Errorf("The Secret %s is a service account's token, and a guest gets none", name)
	}
	values := map[string]Value{}
	for key, data := range object.Data {
		values[key] = Value{string(data), fmt.Sprintf("Secret %s/%s, key %s", r.pod.Namespace, name, key)}
	}
	return values, nil
}

func pick(values map[string]Value, from, key string, optional *bool) (_ Value, found bool, _ error) {
	value, found := values[key]
	if !found && !isSet(optional) {
		return value, false, fmt.Errorf("the %s has no key %s", from, key)
	}
	return value, found, nil
}

var subscript = regexp.MustCompile(`^(.+)\['(.+)'\]$`)

// downward returns what the Pod asks to be told of itself.
func (r *Reader) downward(field *corev1.ObjectFieldSelector, resource *corev1.ResourceFieldSelector) (Value, error) {
	if resource != nil {
		return r.resource(resource)
	}
	pod := r.pod
	lists := map[string]map[string]string{"metadata.labels": pod.Labels, "metadata.annotations": pod.Annotations}
	if match := subscript.FindStringSubmatch(field.FieldPath); match != nil {
		return plain(lists[match[1]][match[2]]), nil
	}
	if list, ok := lists[field.FieldPath]; ok {
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(list)) {
			lines = append(lines, fmt.Sprintf("%s=%q", key, list[key]))
		}
		return plain(strings.Join(lines, "\n")), nil
	}
	text, ok := map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID),
		"spec.nodeName": pod.Spec.NodeName, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
		"status.hostIP": r.host.String(), "status.hostIPs": r.host.String(),
	}[field.FieldPath]
	if !ok {
		return Value{}, Unsupported.Errorf("A Paddock node does not support the fieldRef %s", field.FieldPath)
	}
	return plain(text), nil
}

func (r *Reader) resource(ref *corev1.ResourceFieldSelector) (Value, error) {
	kind, text, _ := strings.Cut(ref.Resource, ".")
	name, resources := corev1.ResourceName(text), Container(r.pod).Resources
	if !slices.Contains(knownResources, name) {
		return Value{}, Unsupported.Errorf("A Paddock node does not support the resourceFieldRef %s", ref.Resource)
	}
	quantity := resources.Requests[name]
	if kind == "limits" {
		quantity = resources.Limits[name]
	}
	thousandths, divisor := float64(quantity.MilliValue()), 1000.0
	if guest := Guest(r.pod, sandbox.Image{}); kind == "limits" && quantity.IsZero() { // the guest's size is the limit
		thousandths = 1000 * float64([]sandbox.Size{sandbox.Size(guest.CPUs), guest.Memory, guest.Work}[slices.Index(knownResources, name)])
	}
	if !ref.Divisor.IsZero() {
		divisor = float64(ref.Divisor.MilliValue())
	}
	return plain(fmt.Sprintf("%.0f", math.Ceil(thousandths/divisor))), nil
}
