version: "2"
run:
  tests: true
  build-tags: [conformance]
  timeout: 30m
  allow-serial-runners: true
linters:
  default: standard
  enable:
    - copyloopvar
    - misspell
    - unconvert
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
