package spec

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/firewall"
	"github.com/paddock/paddock/images"
	"github.com/paddock/paddock/internal/dev/must"
	"github.com/paddock/paddock/sandbox"
)

// podOf reads YAML with the keys metadata, spec and container.
func podOf(text string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "task", Namespace: "team"}, Spec: corev1.PodSpec{Containers: make([]corev1.Container, 1)}}
	return must.Get(pod, yaml.UnmarshalStrict([]byte(text), &struct {
		Metadata  *metav1.ObjectMeta `json:"metadata"`
		Spec      *corev1.PodSpec    `json:"spec"`
		Container *corev1.Container  `json:"container"`
	}{&pod.ObjectMeta, &pod.Spec, Container(pod)}))
}

type objects[T any] map[string]*T

func (all objects[T]) Get(_ context.Context, name string, _ metav1.GetOptions) (*T, error) {
	if all[name] == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("objects"), name)
	}
	return all[name], nil
}

func readerOf(text string) *Reader {
	return NewReader(podOf(text), netip.MustParseAddr("192.0.2.1"),
		objects[corev1.ConfigMap]{"c": {Data: map[string]string{"a": "1", "b": "$(a)"}, BinaryData: map[string][]byte{"raw": {'x'}}}},
		objects[corev1.Secret]{"s": {Data: map[string][]byte{"k": []byte("hush")}}, "token": {Type: corev1.SecretTypeServiceAccountToken}})
}

// outcome spells a value, a refusal with its reason, or an error that may pass.
func outcome[T any](value T, err error) string {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return fmt.Sprint(refusal.Reason, ": ", refusal.Message)
	} else if err != nil {
		return "waits: " + err.Error()
	}
	return fmt.Sprint(value)
}

// wantAll takes ... in what it wants for any text.
func wantAll(t *testing.T, cases map[string]string, try func(string) string) {
	t.Helper()
	for given, want := range cases {
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*") + "$"
		if got := try(given); !regexp.MustCompile("(?s)" + pattern).MatchString(got) {
			t.Errorf("%s\n got: %s\nwant: %s", given, got, want)
		}
	}
}

func TestCheck(t *testing.T) {
	const token = `{container: {volumeMounts: [{name: NAME, mountPath: /t}]}, spec: {volumes: [{name: NAME, projected: {sources: [{serviceAccountToken: {path: t}}]}}]}}`
	wantAll(t, map[string]string{
		"container: {ports: [{containerPort: 80}], securityContext: {privileged: true}}": "fine",
		strings.ReplaceAll(token, "NAME", "kube-api-access-abcde"):                       "fine",
		strings.ReplaceAll(token, "NAME", "mine"):                                        "Unsupported: ...the serviceAccountToken in the volume mine",

		"spec: {hostNetwork: true, hostPID: true, initContainers: [{}]}":                                                                "Unsupported: ...hostNetwork, hostPID, initContainers",
		"spec: {containers: [{}, {}]}":                                                                                                  "Unsupported: ...several containers",
		"spec: {volumes: [{name: v, hostPath: {path: /}}]}":                                                                             "Unsupported: ...the volume v (hostPath)",
		"spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: a}}]}":                                                           "Unsupported: ...(persistentVolumeClaim)",
		"container: {ports: [{hostPort: 80}], livenessProbe: {}}":                                                                       "Unsupported: ...hostPort, livenessProbe",
		"container: {resources: {requests: {cpu: 1, example.com/gpu: 1}}}":                                                              "Unsupported: ...support the resource example.com/gpu",
		"{container: {volumeMounts: [{name: e, mountPath: /a}, {name: e, mountPath: /b}]}, spec: {volumes: [{name: e, emptyDir: {}}]}}": "Unsupported: ...in two places",

		"metadata: {annotations: {Paddock.io/allow: a.example.com}}": "Invalid: ...Paddock.io/allow is none of...",
		"metadata: {annotations: {paddock/mode: ''}}":                "Invalid: paddock/mode...",
		"metadata: {annotations: {paddock/deny: 'http://a'}}":        "Invalid: paddock/deny...",
		"metadata: {annotations: {paddock/lend: s}}":                 "Invalid: ...no volume has the Secret...",
	}, func(text string) string { return outcome("fine", Check(podOf(text))) })
}

func TestPolicy(t *testing.T) {
	granted := map[string]sandbox.Grant{
		"open":   {Mode: firewall.Internet},
		"listed": {Mode: firewall.Listed, Allow: []firewall.Rule{{Name: "granted.example.com"}}},
	}
	wantAll(t, map[string]string{
		"open {}":                  "internet [] []",
		"open {paddock/allow: ''}": "listed [] []",
		`open {paddock/allow: "@npm,a.example.com\r\n b.example.com:22,"}`: "listed [@npm a.example.com b.example.com:22] []",
		"open {paddock/mode: ' Offline', paddock/deny: 192.0.2.0/24}":      "offline [] [192.0.2.0/24]",
		"listed {}":                             "listed [granted.example.com] []",
		"listed {paddock/allow: a.example.com}": "listed [a.example.com] []",
		"listed {paddock/mode: offline}":        "offline [] []",
	}, func(text string) string {
		grant, annotations, _ := strings.Cut(text, " ")
		p, err := Policy(podOf("metadata: {annotations: "+annotations+"}"), granted[grant])
		return outcome(fmt.Sprint(p.Mode, " ", p.Allow, p.Deny), err)
	})
}

func TestNoAnnotationOpensTheCluster(t *testing.T) {
	server := must.Get(firewall.ParseRule("198.51.100.20:6443"))
	for _, allow := range []string{"198.51.100.20", "198.51.100.20:6443", "198.51.100.0/24", "0.0.0.0/0"} {
		pod := podOf("metadata: {annotations: {paddock/allow: '" + allow + "'}}")
		p := must.Get(Policy(pod, sandbox.Grant{}, firewall.Rule{Prefix: server.Prefix}))
		if must.Do(t, p.Validate()); must.Get(p.Explain(server)).Allowed {
			t.Errorf("%s opens it", allow)
		}
		if !must.Get(must.Get(Policy(pod, sandbox.Grant{})).Explain(server)).Allowed {
			t.Errorf("control: %s does not open it without the deny", allow)
		}
	}
}

func TestGuest(t *testing.T) {
	wantAll(t, map[string]string{
		"{}": "1 1 GiB 100 GiB []",
		"container: {resources: {limits: {cpu: 1001m, memory: 10Mi, ephemeral-storage: 1Gi}}}": "2 256 MiB 1 GiB []",
		"container: {resources: {requests: {cpu: 100m, memory: 64Mi}}}":                        "1 1 GiB 100 GiB []",
		"container: {resources: {requests: {cpu: 3, memory: 2Gi}}}":                            "3 2 GiB 100 GiB []",
		"container: {resources: {limits: {cpu: 9}}}":                                           "Forbidden: ...9 CPUs...",
		"container: {resources: {limits: {ephemeral-storage: 7Ei}}}":                           "Forbidden: ...",
		"container: {resources: {limits: {ephemeral-storage: 176Gi}}}":                         "Forbidden: ...25 GiB more...",
		`{container: {volumeMounts: [{name: a, mountPath: /data/}, {name: b, mountPath: /work/b}, {name: c, mountPath: /dev/shm}]},
		  spec: {volumes: [{name: a, emptyDir: {}}, {name: b, emptyDir: {}}, {name: c, emptyDir: {medium: Memory}}]}}`: "... [/data]",
	}, func(text string) string {
		c := Guest(podOf(strings.ReplaceAll(text, "\t", " ")), sandbox.Image{})
		return outcome(fmt.Sprint(c.CPUs, c.Memory, c.Work, c.Persist), Fits(c, sandbox.Image{Owner: "alice", Size: 5 * sandbox.GiB}, sandbox.Quota{CPUs: 8, Memory: 8 * sandbox.GiB, Disk: 200 * sandbox.GiB}))
	})
}

func TestCommand(t *testing.T) {
	command := func(image sandbox.Image) func(string) string {
		return func(text string) string {
			cmd, err := Command(podOf(text), image, Variables{{"A", plain("old")}, {"A", plain("$(A)!")}})
			return outcome(fmt.Sprintf("%q as %q", cmd.Args, cmd.User), err)
		}
	}
	wantAll(t, map[string]string{
		"{}":                        `["entry" "$(A)"] as ""`,
		"container: {args: [a]}":    `["entry" "a"] as ""`,
		"container: {command: [c]}": `["c"] as ""`,
		"container: {command: [c], args: ['$(A)', '$$(A)', '$$$(A)', '$(B) $A $( $']}": `["c" "$(A)!" "$(A)" "$$(A)!" "$(B) $A $( $"] as ""`,

		"{spec: {securityContext: {runAsUser: 1, runAsGroup: 2}}, container: {securityContext: {runAsUser: 3}}}": `... as "3:2"`,
		"container: {securityContext: {runAsGroup: 2}}":                                                          `... as "app:2"`,
		"spec: {securityContext: {runAsNonRoot: true}}":                                                          `Invalid: ..."app"...`,
		"spec: {securityContext: {runAsNonRoot: true, runAsUser: 0}}":                                            "Invalid: ...",
		"spec: {securityContext: {runAsNonRoot: true, runAsUser: 10}}":                                           `... as "10"`,
	}, command(sandbox.Image{Origin: &images.Origin{Entrypoint: []string{"entry"}, Cmd: []string{"$(A)"}, User: "app:staff"}}))
	wantAll(t, map[string]string{
		"{}":                     "Invalid: Neither...",
		"container: {args: [a]}": `["a"] as ""`,
		"container: {args: [a], securityContext: {runAsNonRoot: true}}": "Invalid: ...",
		"container: {args: [a], securityContext: {runAsGroup: 1}}":      "Unsupported: ...runAsGroup...",
	}, command(sandbox.Image{}))
}

func TestVariables(t *testing.T) {
	from := func(source string) string { return "container: {env: [{name: V, valueFrom: {" + source + "}}]}" }
	wantAll(t, map[string]string{
		"container: {envFrom: [{prefix: p, configMapRef: {name: c}}], env: [{name: V, value: '$(pa)$(pb)$(W)'}, {name: W}]}": "[{pa {1 }} {pb {$(a) }} {V {1$(a)$(W) }} {W { }}]",
		"container: {envFrom: [{secretRef: {name: s}}, {secretRef: {name: absent, optional: true}}]}":                        "[{k {hush Secret team/s, key k}}]",
		"container: {envFrom: [{secretRef: {name: token}}]}":                                                                 "Forbidden: ...service account...",
		"{metadata: {annotations: {paddock/lend: s}}, container: {envFrom: [{secretRef: {name: s}}]}}":                       "Invalid: ...is to be lent...",

		from("secretKeyRef: {name: s, key: k}"):                           "[{V {hush Secret team/s, key k}}]",
		from("secretKeyRef: {name: absent, key: k}"):                      `waits: the variable V: ..."absent"...`,
		from("configMapKeyRef: {name: c, key: z}"):                        "waits: ...has no key z",
		from("configMapKeyRef: {name: c, key: z, optional: true}"):        "[]",
		from("fieldRef: {fieldPath: metadata.namespace}"):                 "[{V {team }}]",
		from("fieldRef: {fieldPath: status.hostIP}"):                      "[{V {192.0.2.1 }}]",
		from("fieldRef: {fieldPath: status.podIP}"):                       "Unsupported: ...status.podIP",
		from("resourceFieldRef: {resource: limits.memory, divisor: 1Mi}"): "[{V {1024 }}]",
		from("resourceFieldRef: {resource: requests.cpu}"):                "[{V {0 }}]",
		`{metadata: {labels: {a/b: '7'}}, container: {env: [{name: V, valueFrom: {fieldRef: {fieldPath: "metadata.labels['a/b']"}}}]}}`: "[{V {7 }}]",
		"container: {resources: {limits: {cpu: 250m}}, env: [{name: V, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]}":        "[{V {1 }}]",
	}, func(text string) string {
		all, err := readerOf(text).Variables(t.Context())
		return outcome(slices.DeleteFunc(all, func(v Variable) bool { return v == Variable{"HOSTNAME", plain("task")} }), err)
	})
}

func TestFiles(t *testing.T) {
	mounted := func(volume, how string) string {
		return "{spec: {volumes: [{name: v, " + volume + "}]}, container: {volumeMounts: [{name: v, mountPath: /m, " + how + "}]}}"
	}
	const items = "configMap: {name: c, defaultMode: 0700, items: [{key: a, path: d/a}, {key: b, path: dd, mode: 0400}]}"
	wantAll(t, map[string]string{
		mounted("configMap: {name: c}", ""):                             "map[/m/a:{-rw-r--r-- {1 } false} /m/b:{-rw-r--r-- {$(a) } false} /m/raw:{-rw-r--r-- {x } false}]",
		mounted(items, ""):                                              "map[/m/d/a:{-rwx------ {1 } false} /m/dd:{-r-------- {$(a) } false}]",
		mounted(items, "subPath: d"):                                    "map[/m/a:{-rwx------ {1 } true}]",
		mounted(items, "subPath: dd"):                                   "map[/m:{-r-------- {$(a) } true}]",
		mounted("configMap: {name: absent, optional: true}", ""):        "map[/m:{drwxr-xr-x { } true}]",
		mounted("configMap: {name: c, items: [{key: z, path: z}]}", ""): "waits: the volume v: ...has no key z",
		mounted("emptyDir: {}", ""):                                     "map[/m:{drwxrwxrwx { } true}]",
		mounted("secret: {secretName: token}", ""):                      "Forbidden: ...",
		mounted("projected: {sources: [{secret: {name: s}}, {downwardAPI: {items: [{path: who, fieldRef: {fieldPath: metadata.name}}]}}]}", ""): "map[/m/k:{-rw-r--r-- {hush Secret team/s, key k} false} /m/who:{-rw-r--r-- {task } false}]",
		"spec: {volumes: [{name: unmounted, secret: {secretName: s}}]}":                                                                         "map[]",
	}, func(text string) string { return outcome(readerOf(text).Files(t.Context())) })
}

func TestLoans(t *testing.T) {
	wantAll(t, map[string]string{
		`{value: "\uFEFFsk-made-up-value\r\n"}`:                            "sk-made-up-value [] {0 0 0}",
		"{value: sk-made-up-value, methods: 'GET, POST', max-tokens: '5'}": "sk-made-up-value [GET POST] {0 5 0}",
		"{}":                         "waits: it needs the key value",
		"{value: v, max-token: '5'}": "waits: its key max-token is none of...",
		"{value: v, max-rate: '0'}":  "waits: max-rate: it is no positive number",
		"{value: v, upstream: 'http://example.com'}": "waits: ...https://...",
	}, func(text string) string {
		var keys map[string]string
		must.Do(t, yaml.Unmarshal([]byte(text), &keys))
		data := map[string][]byte{}
		for key, value := range keys {
			data[key] = []byte(value)
		}
		l, err := newLoan("anthropic", data)
		return outcome(fmt.Sprintf("%s %v {%d %d %d}", l.Value, l.Methods, l.Budget.Requests, l.Budget.Tokens, l.Budget.Rate), err)
	})
}

func TestRegistries(t *testing.T) {
	named := must.Get(ParseRegistries([]string{"docker.io/library", " GHCR.io/team/", "registry.example.com:5000"}))
	wantAll(t, map[string]string{
		"debian":                        "index.docker.io/library/debian:latest",
		"docker.io/debian:13":           "index.docker.io/library/debian:13",
		"ghcr.io/team/a/b:1":            "ghcr.io/team/a/b:1",
		"registry.example.com:5000/app": "registry.example.com:5000/app:latest",
		"docker-archive:app.tar":        "index.docker.io/library/docker-archive:app.tar", // and so no file

		"somebody/debian":                "Forbidden: ...",
		"ghcr.io/teamwork/app":           "Forbidden: ...",
		"registry.example.com/app":       "Forbidden: ...",
		"registry.example.com:50001/app": "Forbidden: ...",
		"ghcr.io.example.org/team/app":   "Forbidden: ...",
		"ghcr.io/team/../other/app":      "Invalid: ...",
		"Not A Name":                     "Invalid: ...",
	}, func(image string) string { return outcome(named.Admit(image)) })
	for _, bad := range []string{"", "https://ghcr.io", "*.example.com", "ghcr.io/team/app:1", "/team"} {
		if got, err := ParseRegistries([]string{bad}); err == nil {
			t.Errorf("%q is taken for %q", bad, got)
		}
	}
}
