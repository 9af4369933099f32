version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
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
