.PHONY: build test test-long conformance lint proto bench

build:
	go build -o bin/ ./cmd/...

test:
	go test ./...

# A 2 GB insert, 10,000 small ones, a longer random test, Kafka through faults (with kcat), and `go install` of the last commit.
test-long:
	TIDEHOUSE_LONG=1 go test ./e2e -run '^TestLong|^TestRandomLife' -count 1 -timeout 60m -v

# Compares a folder of .sql files with one server: see e2e/testdata/README.md.
DIR = $(TIDEHOUSE_SQL_DIR)
MODE = split
conformance:
	@test -d '$(DIR)' || { echo 'usage: make conformance DIR=folder [MODE=split|mixed|whole] [RUN=regexp] [REPORT=file]' >&2; exit 2; }
	TIDEHOUSE_SQL_DIR='$(abspath $(DIR))' TIDEHOUSE_SQL_REPORT='$(abspath $(REPORT))' \
		go test -C e2e -run '^TestConformance$$/($(MODE))/($(RUN))' -count 1 -timeout 3h

# The last step generates into a spare folder, so that it neither changes the tree nor needs it clean.
lint:
	go vet ./...
	golangci-lint run
	buf lint
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && buf generate --output "$$fresh" && \
		diff -r -x '*.proto' proto "$$fresh/proto" || { echo 'The generated code is stale: run `make proto`.' >&2; exit 1; }

proto:
	buf generate

bench:
	go run ./bench
