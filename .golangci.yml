version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errchkjson
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilnil
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      check-type-assertions: true
      exclude-functions:
        - (*bufio.Writer).WriteString # Flush reports the error
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: var-naming
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/windrow-batch/windrow]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
