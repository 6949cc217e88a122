VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST      ?= dist
FUZZTIME  ?= 30s

# Builds, vet and the linter share these settings, and so share compiled packages.
STATIC  := CGO_ENABLED=0 GOFLAGS="$(GOFLAGS) -trimpath"
LDFLAGS  = -s -w -X envoy-rls/internal/cli.version=$(VERSION)
# gRPC's trace pages would bring in html/template, and with that the linker keeps every method: a third of the binary.
LINK     = -tags grpcnotrace -ldflags "$(LDFLAGS)"
# Tests that run the program use the one that `make build` wrote.
BUILT   := ENVOY_RLS_BINARY="$(CURDIR)/bin/envoy-rls"
NEED    := scripts/install-tools.sh
TOOLS   := $(CURDIR)/.tools/bin

.DEFAULT_GOAL := help
.PHONY: help build run demo install dist chart tools test test-servers test-envoy lint fuzz generate bench differential faults mesh test-image clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-13s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build the programs into bin/
	$(STATIC) go build $(LINK) -o bin/ ./cmd/...

run: build ## Serve the example rules on loopback, counting in memory
	bin/envoy-rls serve --config examples/limits --grpc-addr 127.0.0.1:8081 --http-addr 127.0.0.1:8080 --drain 0s

demo: build ## Send traffic through two Envoys, two replicas and Redis, then stop Redis
	@$(NEED) envoy redis-server
	@$(STATIC) $(BUILT) go run ./test/demo

install: ## Install the programs into GOBIN (by default ~/go/bin)
	$(STATIC) go install $(LINK) ./cmd/...

dist: ## Write an archive for each of PLATFORMS, and checksums, into dist/
	@$(NEED) goreleaser
	sed -e 's|targets: .*|targets: [$(subst /,_,$(PLATFORMS:=,))]|' -e 's|^dist: .*|dist: $(DIST)|' .goreleaser.yaml | \
		VERSION="$(VERSION)" PATH="$$PATH:$(TOOLS)" goreleaser release --config - --snapshot --skip sbom,sign $(if $(filter dist,$(DIST)),--clean)

chart: ## Write the chart into dist/, set to run IMAGE at VERSION, which must be like v1.2.3
	$(if $(IMAGE),,$(error set IMAGE to the image's repository))
	@$(NEED) helm
	PATH="$$PATH:$(TOOLS)" scripts/package-chart.sh "$(IMAGE)" "$(VERSION)" "$(DIST)"

tools: ## Install into .tools/ the programs that tests need and PATH lacks
	@$(NEED) envoy redis-server nutcracker helm promtool goreleaser docker-compose chromium etcd kube-apiserver kubectl

# -count=1 because Go's test cache cannot see a change in a program that a test runs.
# The suites in test/ run other programs, or one call at a time, so the race detector would only slow them down.
test: tools build ## Run all tests
	$(BUILT) go test -race -vet=off -count=1 ./cmd/... ./internal/...
	$(STATIC) $(BUILT) go test -vet=off -count=1 -p 3 ./test/...

test-servers: build ## Run the Redis backend's tests on Redis 8 and Valkey 9
	@$(NEED) envoy nutcracker redis-8 valkey-9
	$(BUILT) REDIS_SERVER="$(TOOLS)/redis-8" go test -count=1 ./internal/redisbackend/...
	$(BUILT) REDIS_SERVER="$(TOOLS)/valkey-9" go test -count=1 ./internal/redisbackend/...

test-envoy: build ## Run what generate prints on another release of Envoy, at ENVOY=path
	$(if $(ENVOY),,$(error set ENVOY to the path of an Envoy binary))
	@$(NEED) redis-server helm
	$(STATIC) $(BUILT) ENVOY="$(abspath $(ENVOY))" go test -count=1 ./test/generated

lint: ## Run go vet, golangci-lint and actionlint
	@$(NEED) golangci-lint actionlint
	$(STATIC) go vet -tags differential,faults,image,mesh ./...
	$(STATIC) PATH="$$PATH:$(TOOLS)" golangci-lint run
	PATH="$$PATH:$(TOOLS)" actionlint

fuzz: ## Run each fuzz target for FUZZTIME
	scripts/fuzz.sh $(FUZZTIME)

generate: ## Rewrite the generated docs, pictures and schema
	UPDATE=1 go test -count=1 -timeout 30m -run Generated ./...

bench: build ## Measure speed and memory; REFERENCE=path adds envoyproxy/ratelimit, PREVIOUS=path an earlier envoy-rls; BENCH_FLAGS are passed on
	@$(NEED) envoy redis-server
	$(STATIC) $(BUILT) go run ./test/bench $(if $(REFERENCE),-reference "$(abspath $(REFERENCE))") \
		$(if $(PREVIOUS),-previous "$(abspath $(PREVIOUS))") $(BENCH_FLAGS)

differential: build ## Compare answers with the envoyproxy/ratelimit binary at REFERENCE=path
	$(if $(REFERENCE),,$(error set REFERENCE to the path of an envoyproxy/ratelimit binary))
	@$(NEED) redis-server
	$(STATIC) $(BUILT) REFERENCE="$(abspath $(REFERENCE))" go test -count=1 -timeout 30m -tags differential -v ./test/differential

faults: build ## Break Redis under load, and print recovery times and memory; then try the quota service at length
	@$(NEED) envoy redis-server nutcracker
	$(STATIC) $(BUILT) go test -count=1 -timeout 30m -tags faults -run TestReport -v ./test/faults
	$(STATIC) $(BUILT) go test -count=1 -timeout 30m -tags faults -v ./test/quota

mesh: build ## As root, run under the real controllers: ISTIOD=path ENVOY_GATEWAY=path REFERENCE=path; RUN=pattern picks tests
	$(if $(and $(ISTIOD),$(ENVOY_GATEWAY),$(REFERENCE)),,$(error set ISTIOD, ENVOY_GATEWAY and REFERENCE to the paths of those binaries))
	@$(NEED) envoy redis-server helm etcd kube-apiserver kube-controller-manager kubectl bwrap curl ip
	$(STATIC) $(BUILT) ISTIOD="$(abspath $(ISTIOD))" ENVOY_GATEWAY="$(abspath $(ENVOY_GATEWAY))" REFERENCE="$(abspath $(REFERENCE))" \
		go test -count=1 -timeout 30m -tags mesh -p 1 -v -run '$(or $(RUN),Istio|Gateway|Contour)' ./test/mesh ./internal/offline/check

test-image: ## As root, build the Dockerfile with buildah on stand-ins for its bases, and run the result
	@$(NEED) buildah redis-server
	$(STATIC) go test -count=1 -timeout 30m -tags image -v -run TestImage ./test/packaging

clean: ## Remove bin/ and dist/
	rm -rf bin dist
