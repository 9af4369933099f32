version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, durationcheck, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      # The layers of docs/architecture.md, from the top. Each rule names the folders that may import one layer.
      rules:
        compute:
          files: [$all, "!${base-path}/{cmd,compute}/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute}]
        metasvc:
          files: [$all, "!${base-path}/{cmd,metasvc}/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/metasvc}]
        api:
          files: [$all, "!${base-path}/compute/*.go", "!${base-path}/compute/internal/api/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/api}]
        door:
          files: [$all, "!${base-path}/compute/*.go", "!${base-path}/compute/internal/{api,door}/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/door}]
        command:
          files: [$all, "!${base-path}/compute/*.go", "!${base-path}/compute/internal/{api,door,command}/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/command}]
        jobs:
          files: [$all, "!${base-path}/compute/*.go", "!${base-path}/compute/internal/{api,door,command,jobs}/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/jobs}]
        write:
          files: [$all, "!${base-path}/compute/*.go", "!${base-path}/compute/internal/{api,door,command,jobs,write}/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/write}]
        read:
          files: [$all, "!${base-path}/compute/*.go", "!${base-path}/compute/internal/{api,door,command,jobs,write,read}/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/read}]
        auth-and-sql:
          files: [$all, "!${base-path}/compute/*.go", "!${base-path}/compute/internal/{api,door,command,jobs,write,read,auth,sql}/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/auth}, {pkg: github.com/tidehouse/tidehouse/compute/internal/sql}]
        cluster-and-engine:
          files: [$all, "!${base-path}/compute/*.go", "!${base-path}/compute/internal/{api,door,command,jobs,write,read,auth,sql,cluster,engine}/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/cluster}, {pkg: github.com/tidehouse/tidehouse/compute/internal/engine}]
        # Within a layer.
        native-needs-no-http:
          files: ["${base-path}/compute/internal/api/nativeapi/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/api/httpapi}]
        engine-needs-no-cluster:
          files: ["${base-path}/compute/internal/engine/**"]
          deny: [{pkg: github.com/tidehouse/tidehouse/compute/internal/cluster}]
  exclusions:
    generated: lax
    presets: [std-error-handling]
    rules:
      - {path: ^e2e/, text: dot.imports} # The tests import their harness so.
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tidehouse/tidehouse]
