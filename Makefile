# `make help` lists the targets.

GO_DIR := $(shell scripts/find-go)
ifeq ($(GO_DIR),)
$(error no usable Go)
endif

export PATH := $(GO_DIR):$(PATH):/usr/sbin:/sbin
export CGO_ENABLED := 0
# Go stamps the commit into the binary, and fails where git distrusts the checkout.
export GOFLAGS += $(shell git status >/dev/null 2>&1 || echo -buildvcs=false)

# Make looks simple commands up in the PATH that it started with.
GO   := $(GO_DIR)/go
TOOL := $(GO) tool -modfile=tools/go.mod
ARCH := $(shell $(GO) env GOHOSTARCH)
LAB  := $(GO) run ./internal/lab/cmd/lab

.NOTPARALLEL:
.PHONY: build up demo test lint bench clean help root host-packages test-packages

build: ## Build bin/paddock
	$(GO) build -o bin/paddock ./cmd/paddock
	@scripts/give-back bin

up: host-packages build ## Set this host up, start a guest called default, and check it
	bin/paddock doctor --fix libvirt
	bin/paddock image build
	bin/paddock up default
	bin/paddock check default
	@echo 'The guest is ready: bin/paddock shell default'

demo: test-packages ## The same and a short tour, in a sealed lab that leaves your network alone
	$(LAB) internal/lab/demo.sh

# e2e takes longest, so it starts first and the others pass by in the second slot.
test: test-packages ## Run all the tests
	$(GO) test -count=1 -p=2 -timeout=40m ./e2e ./...

lint: ## Run gofmt, go vet and staticcheck, on tests too
	@unformatted=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .) && test -z "$$unformatted" || { echo "Run gofmt on: $$unformatted"; exit 1; }
	$(GO) vet ./...
	$(TOOL) staticcheck ./...

bench: test-packages ## Measure Paddock beside stock tools, in the lab
	$(GO) run ./internal/speed

clean: ## Remove what was built in the checkout
	rm -rf bin dist

help:
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' Makefile

root:
	@test "$$(id -u)" = 0 || { echo 'This needs root: sudo make $(MAKECMDGOALS)' >&2; exit 1; }

host-packages: root
	@scripts/install-packages scripts/packages/host.txt scripts/packages/host-$(ARCH).txt

test-packages: host-packages
	@scripts/install-packages --inert scripts/packages/test*.txt
