version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilerr, nolintlint, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
  exclusions:
    rules:
      # A deferred Close or clean-up has nobody to tell. Files that are written are closed, and checked, in line.
      - linters: [errcheck]
        source: ^\s*defer .*(Close|RemoveAll)\(
formatters:
  enable: [gofmt]
