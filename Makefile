.PHONY: build test test-long test-generated test-console test-k8s test-lake test-race chaos soak conformance conformance-parser lint proto bench bench-speedup

build:
	go build -o bin/ ./cmd/...

test:
	go test -timeout 30m ./...

# Archives and their checksums, in dist/. The engine is not in them: tidehouse fetches it on first use.
.PHONY: dist test-dist test-manual test-network
VERSION = $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS = linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	deploy/dist.sh '$(VERSION)' $(PLATFORMS)

# Checks every archive, and runs a cluster from this machine's, outside the checkout.
test-dist: dist
	TIDEHOUSE_DIST='$(CURDIR)/dist' go test ./e2e/operate -run '^TestArchives' -count 1 -v

# A test that is run under this is root in a network of its own, and no process outlives it.
UNSHARE = unshare --map-root-user --net --pid --fork --mount-proc --kill-child

# Runs the commands of README.md and docs/: see e2e/manual/doc.go. Linux only.
test-manual:
	go mod download
	go run ./deploy/fetchengine
	TIDEHOUSE_MANUAL=1 go test ./e2e/manual -run 'TestCommandsRun/($(RUN))' -count 1 -timeout 30m -v -exec '$(UNSHARE)'

# Runs the main paths with each process in a network namespace of its own, 1 ms apart: see e2e/README.md. Linux only.
test-network:
	go mod download
	go run ./deploy/fetchengine
	TIDEHOUSE_NETWORK=1 go test ./e2e/sql -run '^TestMainPathsAcrossANetwork$$/($(RUN))' -count 1 -timeout 30m -v -exec '$(UNSHARE)'

# A 2 GB insert, 10,000 small ones, a longer random test, SQL in every layout, Kafka through faults (with kcat), and `go install` of the last commit.
test-long:
	TIDEHOUSE_LONG=1 go test ./e2e/... -run '^TestLong|^TestRandomLife|^TestSuiteStyle' -count 1 -timeout 2h -v

# Compares generated queries on 2 to 5 nodes with one server: see e2e/sql/testdata/README.md. The seed is random unless given.
QUERIES = 50000
WORKERS = 4
test-generated:
	TIDEHOUSE_QUERIES=$(QUERIES) TIDEHOUSE_WORKERS=$(WORKERS) TIDEHOUSE_SEED=$(SEED) TIDEHOUSE_SHAPES='$(SHAPES)' \
		go test ./e2e/sql -run '^TestManyGeneratedQueries$$/($(RUN))' -count 1 -timeout 12h -v

# Injects faults and judges the promises: see docs/guarantees.md. Linux only; it needs minio.
SEEDS = 30
JOBS = 1
chaos:
	go test ./e2e/chaos -run '$(or $(RUN),UnderFaults|BrokenBuilds)' -count 1 -timeout 4h -v -parallel $(JOBS) -seeds $(SEEDS) $(FLAGS)

soak:
	go test ./e2e/chaos -run Soak -count 1 -timeout 4h -v -soak 30m $(FLAGS)

# The race detector needs a C compiler.
test-race:
	go test -race $$(go list ./... | grep -v /e2e)

# Drives the web console in the chromium on PATH, and leaves screenshots of each page in .tools/screenshots.
NPM_TOOLS = .tools/npm/node_modules
NPM_INSTALL = npm install --prefix .tools/npm --no-package-lock --no-audit --no-fund
test-console: $(NPM_TOOLS)/playwright-core
	NODE_PATH='$(abspath $(NPM_TOOLS))' go test ./e2e/console -count 1 -timeout 20m -v -screenshots '$(abspath .tools/screenshots)'

$(NPM_TOOLS)/playwright-core:
	$(NPM_INSTALL) playwright-core@1

$(NPM_TOOLS)/typescript:
	$(NPM_INSTALL) typescript@5

# Runs deploy/k8s on a real API server and its controllers, with Pods as processes: see docs/kubernetes.md. Linux only.
K8S_TOOLS = .tools/k8s
test-k8s: $(K8S_TOOLS)/bin/kube-apiserver
	TIDEHOUSE_K8S_TOOLS='$(abspath $(K8S_TOOLS))/bin' go test ./e2e/k8s -run '$(RUN)' -count 1 -timeout 30m -v

$(K8S_TOOLS)/bin/kube-apiserver:
	micromamba create -y -p '$(abspath $(K8S_TOOLS))' --override-channels -c conda-forge kubernetes-server=1.34.3 kubernetes-client=1.34.3 kustomize

# Has Tidehouse and pyiceberg read each other's tables. It needs micromamba, which installs that and MinIO into .tools/lake.
test-lake: .tools/lake/bin/minio
	PATH="$(CURDIR)/.tools/lake/bin:$$PATH" TIDEHOUSE_PYICEBERG='$(CURDIR)/.tools/lake/bin/python' go test ./e2e/lake -run '^TestPyiceberg' -count 1 -v

.tools/lake/bin/minio:
	micromamba create -y -p '$(CURDIR)/.tools/lake' --override-channels -c conda-forge python=3.13 pyiceberg=0.11 pyarrow minio-server

# Compares a folder of .sql files with one server: see e2e/sql/testdata/README.md.
DIR = $(TIDEHOUSE_SQL_DIR)
MODE = split
conformance:
	@test -d '$(DIR)' || { echo 'usage: make conformance DIR=folder [MODE=split|mixed|whole] [RUN=regexp] [KNOWN=file] [REPORT=file] [SPREAD=percent]' >&2; exit 2; }
	TIDEHOUSE_SQL_DIR='$(abspath $(DIR))' TIDEHOUSE_SQL_KNOWN='$(abspath $(KNOWN))' TIDEHOUSE_SQL_REPORT='$(abspath $(REPORT))' TIDEHOUSE_SQL_SPREAD='$(SPREAD)' \
		go test -C e2e/sql -run '^TestConformance$$/($(MODE))/($(RUN))' -count 1 -timeout 3h

conformance-parser:
	TIDEHOUSE_SQL_DIR='$(abspath $(DIR))' go test ./compute/internal/sql/parse -run '^TestParserAgreesWithTheEngine$$' -count 1 -v -timeout 1h

# The last step generates into a spare folder, so that it neither changes the tree nor needs it clean.
# golangci-lint's cache holds absolute paths, so one that checkouts share reports on another's files.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint-cache
lint: $(NPM_TOOLS)/typescript
	go vet ./...
	golangci-lint run
	$(NPM_TOOLS)/.bin/tsc -p compute/internal/api/console
	buf lint
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && buf generate --output "$$fresh" && \
		diff -r -x '*.proto' proto "$$fresh/proto" || { echo 'The generated code is stale: run `make proto`.' >&2; exit 1; }

proto:
	buf generate

# Prints the tables of docs/performance.md, and redraws its chart. Linux only; it needs minio and pip.
bench: bench-speedup
	go run ./bench --chart docs/performance.svg

# Compares several nodes with one. ONLY is a regexp of queries' names.
TPCHGEN = .tools/tpch/bin/tpchgen-cli
bench-speedup: $(TPCHGEN)
	go run ./bench --speedup --runs 3 --only '$(value ONLY)' $(FLAGS)

$(TPCHGEN):
	python3 -m pip install --no-deps --only-binary :all: --target .tools/tpch tpchgen-cli==4.0.0
