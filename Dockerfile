# One image for every part of a cluster: the program tidehouse and the engine's library.
FROM golang:1.26-bookworm AS build
# The image's Go may be older than go.mod asks for.
ENV GOTOOLCHAIN=auto
RUN apt-get update && apt-get install -y --no-install-recommends npm
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download

# The engine comes before the rest of the source, so that it is fetched only when its version changes.
COPY internal/clickhouse/enginelib internal/clickhouse/enginelib
COPY deploy/fetchengine deploy/fetchengine
RUN engine=$(go run ./deploy/fetchengine) && mkdir /out && mv "$engine" /out/libchdb.so

COPY . .
RUN go build -buildvcs=false -ldflags=-w -o /out/tidehouse ./cmd/tidehouse

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates tzdata && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /tmp tidehouse
COPY --from=build /out/libchdb.so /usr/lib/tidehouse/libchdb.so
COPY --from=build /out/tidehouse /usr/local/bin/tidehouse
COPY LICENSE /usr/share/doc/tidehouse/LICENSE
ENV TIDEHOUSE_ENGINE=/usr/lib/tidehouse/libchdb.so
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["tidehouse"]
