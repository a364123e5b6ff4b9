WORKERS ?= 3

.PHONY: up down local-images test-containers skip-containers

up: ## Start or resize the Compose cluster (WORKERS=3), and wait until it is healthy
	@VERSION='$(VERSION)' deploy/compose/cluster.sh up '$(WORKERS)'

down: ## Stop the Compose cluster, and keep its data
	@deploy/compose/cluster.sh down

local-images: ## Build stand-in images with no registry, and have `make up` use them
	@VERSION='$(VERSION)' deploy/compose/local/build.sh
	@deploy/compose/cluster.sh use-local-images

test-containers: ## Test the cluster in containers, on the stand-in images (ARGS passes flags)
	@VERSION='$(VERSION)' deploy/compose/local/build.sh
	@integration/containers/run.sh $(ARGS)

# go test shows its skipped tests only with -v.
test: skip-containers
skip-containers:
	@echo 'skipped: integration/containers, which needs a Docker engine; run make test-containers'
