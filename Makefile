VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
LDFLAGS := -X github.com/windrow-batch/windrow/internal/cli.release=$(VERSION)
SUITE ?= all
LINT_VERSION := v2.15.0
LINT := .cache/golangci-lint-$(LINT_VERSION)/golangci-lint

.DEFAULT_GOAL := help
.PHONY: help build demo test lint bench

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/manager and bin/worker
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/manager ./cmd/worker

demo: build ## Generate a small snapshot, and load it into the schema windrow_demo
	@mkdir -p .cache
	go run ./cmd/snapshot --overwrite --size 100MB .cache/demo.jsonl
	bin/manager run arxiv file=.cache/demo.jsonl schema=windrow_demo

test: ## Run the tests, on real Postgres, NATS and processes
	go test ./...

lint: $(LINT) ## Vet and lint all code, tests too
	go vet ./...
	$(LINT) run

$(LINT):
	GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

bench: build ## Time Windrow beside Postgres's own floor and the alternatives (SUITE=arxiv, load or export; ARGS)
	go run ./bench $(SUITE) $(ARGS)

include cluster.mk
