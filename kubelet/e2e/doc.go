// Package e2e tests paddock-kubelet with a real control plane, two nodes and real guests,
// in the lab. `make test-cluster` installs those and runs it.
package e2e
