package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/kubelet/internal/latest"
	"github.com/paddock/paddock/sandbox"
)

// Denies are the rules that keep a guest out of the cluster.
type Denies struct {
	Rules []firewall.Rule
	// Err says why they are not all known, or cannot be in a policy. No guest may start then.
	Err error
}

// A Watcher keeps the Denies current. With the API server away, it keeps what it has.
type Watcher struct {
	latest.Value[Denies]
	client  kubernetes.Interface
	host    *sandbox.Host
	server  string
	answers map[string]time.Time // when the server's name last led to each address
}

var errUnlisted = errors.New("the cluster's Nodes, Services and API servers have not been listed yet: is the node's role bound?")

// NewWatcher takes the name or address by which this node reaches the API server.
func NewWatcher(client kubernetes.Interface, host *sandbox.Host, server string) *Watcher {
	w := &Watcher{client: client, host: host, server: server, answers: map[string]time.Time{}}
	w.Set(Denies{Err: errUnlisted})
	return w
}

// lookupInterval is for what cannot be watched: the server's name, and root's denies.
const lookupInterval = 30 * time.Second

// Run returns when ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	core, all := w.client.CoreV1().RESTClient(), fields.Everything()
	servers := cache.NewFilteredListWatchFromClient(w.client.DiscoveryV1().RESTClient(), "endpointslices", metav1.NamespaceDefault,
		func(o *metav1.ListOptions) { o.FieldSelector = "metadata.name=kubernetes" })
	sources := []source{
		follow(ctx, cache.NewListWatchFromClient(core, "nodes", "", all), &corev1.Node{}, ofNode, changed),
		follow(ctx, cache.NewListWatchFromClient(core, "services", "", all), &corev1.Service{}, ofService, changed),
		follow(ctx, servers, &discoveryv1.EndpointSlice{}, ofEndpoints, changed),
	}
	for _, s := range sources {
		if !cache.WaitForCacheSync(ctx.Done(), s.synced) {
			return
		}
	}
	errName := w.lookUp(ctx)
	for tick := time.Tick(lookupInterval); ; {
		addresses := slices.Collect(maps.Keys(w.answers))
		for _, s := range sources {
			addresses = append(addresses, s.addresses()...)
		}
		w.publish(ctx, addresses, errName)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-tick:
			if w.lookUp(ctx) == nil {
				errName = nil
			}
		}
	}
}

// answerTime is how long an address of the server's name stays denied. A load balancer may
// answer with only some of its addresses at a time.
const answerTime = 6 * time.Hour

func (w *Watcher) lookUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	found, err := net.DefaultResolver.LookupHost(ctx, w.server)
	if err != nil {
		return err
	}
	maps.DeleteFunc(w.answers, func(_ string, seen time.Time) bool { return time.Since(seen) > answerTime })
	for _, address := range found {
		w.answers[address] = time.Now()
	}
	return nil
}

func (w *Watcher) publish(ctx context.Context, addresses []string, errName error) {
	byRoot, _ := w.host.Denied(ctx) // without them, there are only more rules
	next := Denies{rulesFor(addresses, byRoot), errName}
	if err := (firewall.Policy{Deny: next.Rules}).Validate(); err != nil {
		next.Err = fmt.Errorf("the cluster's public addresses do not fit a policy (%w): have root deny their ranges with `paddock policy deny --all`", err)
	}
	if last := w.Get(); !slices.Equal(last.Rules, next.Rules) || (last.Err == nil) != (next.Err == nil) || last.Err == errUnlisted {
		w.Set(next)
	}
}

type source struct {
	addresses func() []string
	synced    cache.InformerSynced
}

// follow watches one kind of object, and sends to changed if their addresses may have.
func follow[T runtime.Object](ctx context.Context, from cache.ListerWatcher, kind T, addresses func(T) []string, changed chan<- struct{}) source {
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{ListerWatcher: from, ObjectType: kind, Handler: cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify,
		UpdateFunc: func(before, now any) {
			if !slices.Equal(addresses(before.(T)), addresses(now.(T))) {
				notify(now)
			}
		},
	}})
	go informer.RunWithContext(ctx)
	return source{synced: informer.HasSynced, addresses: func() (all []string) {
		for _, object := range store.List() {
			all = append(all, addresses(object.(T))...)
		}
		return all
	}}
}
