VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
LDFLAGS := -X github.com/windrow-batch/windrow/internal/cli.release=$(VERSION)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
SUITE ?= all
LINT_VERSION := v2.15.0
LINT := .cache/golangci-lint-$(LINT_VERSION)/golangci-lint

.DEFAULT_GOAL := help
.PHONY: help build dist demo test test-browser lint bench bench-engine chaos chaos-teeth

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/manager and bin/worker
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/manager ./cmd/worker

dist: ## Build static archives and their checksums in dist/ (PLATFORMS=linux/amd64 builds just one)
	go run ./cmd/dist '$(VERSION)' $(PLATFORMS)

demo: build ## Generate a small snapshot, and load it into the schema windrow_demo
	@mkdir -p .cache
	go run ./cmd/snapshot --overwrite --size 100MB .cache/demo.jsonl
	bin/manager run arxiv file=.cache/demo.jsonl schema=windrow_demo

test: ## Run the tests, on real Postgres, NATS and processes
	go test ./...

test-browser: ## Test the dashboard in headless Chromium
	go test -tags browser -v ./integration/dashboard

lint: $(LINT) ## Vet and lint all code, tests too
	go vet -tags browser ./...
	$(LINT) run --build-tags browser
	cd integration/containers && go vet ./... && $(abspath $(LINT)) run

$(LINT):
	GOBIN='$(abspath $(@D))' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

bench: build ## Time Windrow beside Postgres's own floor and the alternatives (SUITE names suites or cases; ARGS=--help lists them)
	go run ./bench $(SUITE) $(ARGS)

bench-engine: ## Time the engine itself: the chunk loop, partitions, rejects, workers and takeovers
	go test -run '^$$' -bench ChunkLoop -benchmem ./pkg/step
	go test -run '^$$' -bench . -benchtime 1x .
	go test -run '^$$' -bench Takeover -benchtime 3x ./integration

chaos: ## Survive 1,000 injected faults (SEED=1; ARGS passes flags)
	go test ./integration/chaos -count=1 -v -timeout 1h -run Chaos -args -seed $(or $(SEED),1) -faults 1000 -sites 8 $(ARGS)

chaos-teeth: ## Show that the fault harness fails without the fence, or without the shared transaction
	go test ./integration/chaos -count=1 -v -timeout 1h -run Teeth -args -teeth

include cluster.mk
