# `make help` lists the targets.

export PREFIX  ?= /usr/local
export DESTDIR ?=

GO_DIR := $(shell scripts/find-go)
ifeq ($(GO_DIR),)
$(error no usable Go)
endif

export PATH := $(GO_DIR):$(PATH):/usr/sbin:/sbin
export CGO_ENABLED := 0
# Under sudo, git status would leave an index that belongs to root.
export GIT_OPTIONAL_LOCKS := 0
# Go stamps the commit into the binary, and fails where git distrusts the checkout.
export GOFLAGS += $(shell git --no-optional-locks status >/dev/null 2>&1 || echo -buildvcs=false)

# Make looks simple commands up in the PATH that it started with.
GO   := $(GO_DIR)/go
TOOL := $(GO) tool -modfile=tools/go.mod
ARCH := $(shell $(GO) env GOHOSTARCH)
LAB  := $(GO) run ./internal/dev/lab/cmd/lab

# A lab has no network, so images for it are built beforehand in its cache.
CACHE     := /var/cache/paddock-test
CLUSTER   := $(CACHE)/cluster
CACHED    := PADDOCK_HOME=$(CACHE) $(GO) run ./cmd/paddock
SLOW_TEST := $(GO) test -count=1 -timeout=3h -v -tags=slow ./e2e -run

# The commit of the first release.
RELEASE := 7ea9e8f

# ./... stops at another go.mod, so each module is linted by itself.
MODULES := . kubelet $(patsubst %/go.mod,%,$(shell find examples -name go.mod))

.NOTPARALLEL:
.PHONY: build kubelet up demo test test-long test-quick test-arm64 test-host test-dev test-agents test-e2b test-cluster test-install test-upgrade lint api-check api-record bench bench-cluster install uninstall deb deb-kubelet clean help root host-packages test-packages

build: ## Build bin/paddock
	$(GO) build -o bin/paddock ./cmd/paddock
	@scripts/give-back bin

kubelet: ## Build bin/paddock-kubelet
	$(GO) -C kubelet build -o ../bin/paddock-kubelet ./cmd/paddock-kubelet
	@scripts/give-back bin

up: host-packages build ## Set this host up, start a guest called default, and check it
	bin/paddock doctor --fix libvirt selinux firewalls
	bin/paddock image build
	test -z "$$SUDO_USER" || bin/paddock user add "$$SUDO_USER"
	bin/paddock up default
	bin/paddock check default
	@echo 'The guest is ready: bin/paddock shell default'

demo: test-packages ## The same and a short tour, in a sealed lab that leaves your network alone
	$(LAB) internal/dev/lab/demo.sh

test: test-packages ## Run the tests, all but the long ones, with the race detector where there are goroutines
	$(TOOL) gotestsum --format=testname --ignore-non-json-output-lines --raw-command -- scripts/run-tests

# Two run at a time, each in a lab of its own.
test-long: test-packages ## Run the kill points, and the other tests that take minutes (slow)
	scripts/list-tests long | $(TOOL) gotestsum --format=testname --raw-command -- xargs -P2 -L1 go test -json -count=1 -timeout=30m

# The longest of these mostly wait, so many run at once.
test-quick: test-packages ## Run the tests that boot no guest
	$(TOOL) gotestsum --format=pkgname-and-test-fails -- -count=1 -p=12 -skip=^TestLong_ $$(scripts/list-tests quick)
	$(GO) -C kubelet test -count=1 ./...

test-arm64: test-packages ## Boot an arm64 guest and check it (slow)
	@scripts/install-packages scripts/packages/foreign.txt scripts/packages/host-arm64.txt
	@arch-test arm64 >/dev/null || update-binfmts --enable qemu-aarch64
	$(CACHED) image build default-arm64
	$(SLOW_TEST) TestARM64

test-host: test-packages deb ## Install the package on a host with systemd and AppArmor, which is a guest (slow)
	$(CACHED) image build --recipe e2e/testdata/real-host.toml
	$(SLOW_TEST) TestRealHost

test-dev: test-packages ## Run a container in a guest of the dev image (slow)
	$(CACHED) image build dev
	$(SLOW_TEST) TestDev

test-agents: test-packages ## Build the agents image, and run its Claude Code, Codex and npm against stand-in servers (slow)
	$(CACHED) image build agents
	$(SLOW_TEST) TestAgents

test-e2b: test-packages ## Run E2B's own SDK suite, from its checkout in E2B=DIR, against paddock serve (slow)
	E2B='$(abspath $(E2B))' $(SLOW_TEST) TestE2B

test-cluster: test-packages ## Run paddock-kubelet with a real Kubernetes control plane and two nodes (slow)
	@scripts/install-cluster $(CLUSTER)
	CGO_ENABLED=1 $(GO) -C kubelet build -race -o $(CLUSTER)/bin/ ./cmd/paddock-kubelet
	rm -rf $(CLUSTER)/dist
	packaging/deb --kubelet $(CLUSTER)/dist $(ARCH)
	$(GO) -C kubelet test -count=1 -timeout=2h -v -tags=slow ./e2e

test-install: test-packages ## Run the main job after make up, make install and go install
	$(GO) mod download
	$(SLOW_TEST) TestInstall

test-upgrade: test-packages ## Take over a guest from the first release, which is built from git (slow)
	mkdir -p $(CACHE)/release
	git archive $(RELEASE) | tar -x -C $(CACHE)/release
	$(GO) -C $(CACHE)/release build -buildvcs=false -o paddock ./cmd/paddock
	$(SLOW_TEST) TestUpgrade

lint: ## Run gofmt, go vet and staticcheck, on tests and examples too
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .) && test -z "$$unformatted" || { echo "Run gofmt on: $$unformatted"; exit 1; }
	for module in $(MODULES); do $(GO) -C $$module vet -tags=slow,manual ./... || exit; done
	staticcheck=$$($(TOOL) -n staticcheck) && \
	for module in $(MODULES); do (cd $$module && "$$staticcheck" -tags=slow,manual ./...) || exit; done

api-check: ## Compare the public packages with the release
	scripts/api check

api-record: ## At a release: record its packages, commands, flags and JSON fields in api/
	scripts/api record
	$(GO) test -count=1 ./cmd/paddock -run TestCommandLineKeepsToTheRelease -record-release

bench: test-packages ## Measure Paddock beside stock tools, in the lab
	$(GO) run ./internal/dev/speed

bench-cluster: test-packages ## Measure Pods beside the same tasks by the commands, in the lab
	@scripts/install-cluster $(CLUSTER)
	$(GO) -C kubelet build -o $(CLUSTER)/bin/ ./cmd/paddock-kubelet
	$(GO) -C kubelet test -timeout=2h -v -tags=slow ./e2e -run - -bench . -benchtime 1x

install: ## Install under PREFIX (/usr/local), with units, completions and man pages
	packaging/install

uninstall: ## Stop guests, undo changes to the host, and remove that again; /work disks stay
	packaging/uninstall

deb: ## Make Debian packages for amd64 and arm64 in dist/
	rm -f dist/paddock_*.deb
	packaging/deb dist amd64 arm64
	@scripts/give-back dist

deb-kubelet: ## The same for paddock-kubelet
	rm -f dist/paddock-kubelet_*.deb
	packaging/deb --kubelet dist amd64 arm64
	@scripts/give-back dist

clean: ## Remove what was built in the checkout
	rm -rf bin dist

help:
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-13s %s\n", $$1, $$2 }' Makefile

root:
	@test "$$(id -u)" = 0 || { echo 'This needs root: sudo make $(MAKECMDGOALS)' >&2; exit 1; }

host-packages: root
	@scripts/install-packages scripts/packages/host.txt scripts/packages/host-$(ARCH).txt

test-packages: host-packages
	@scripts/install-packages --inert scripts/packages/test*.txt
