version: "2"
run:
  tests: true
  build-tags: [conformance, components, released]
  allow-serial-runners: true
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - lll
    - misspell
    - unconvert
  settings:
    lll:
      line-length: 140
      tab-width: 4
    # Imports point down only: cli, server, agent, the features, the base. No feature imports another.
    depguard:
      rules:
        base:
          files:
            - "**/pkg/**"
            - "!**/pkg/{cli,server,agent}/**"
            - "!**/pkg/{controllers,node,join/client,join/server,simulated,health,install}/**"
          deny:
            - &cli {pkg: github.com/lite/lite/pkg/cli$, desc: see Code in docs/architecture.md}
            - &server {pkg: github.com/lite/lite/pkg/server, desc: see Code in docs/architecture.md}
            - &agent {pkg: github.com/lite/lite/pkg/agent, desc: see Code in docs/architecture.md}
            - &controllers {pkg: github.com/lite/lite/pkg/controllers/, desc: see Code in docs/architecture.md}
            - &node {pkg: github.com/lite/lite/pkg/node/, desc: see Code in docs/architecture.md}
            - &join {pkg: github.com/lite/lite/pkg/join/, desc: see Code in docs/architecture.md}
            - &simulated {pkg: github.com/lite/lite/pkg/simulated, desc: see Code in docs/architecture.md}
            - &health {pkg: github.com/lite/lite/pkg/health, desc: see Code in docs/architecture.md}
            - &install {pkg: github.com/lite/lite/pkg/install, desc: see Code in docs/architecture.md}
        server:
          files: ["**/pkg/server/**"]
          deny: [*cli]
        agent:
          files: ["**/pkg/agent/**"]
          deny: [*cli, *server]
        controllers:
          files: ["**/pkg/controllers/**"]
          deny: [*cli, *server, *agent, *node, *join, *simulated, *health, *install]
        node:
          files: ["**/pkg/node/**"]
          deny: [*cli, *server, *agent, *controllers, *join, *simulated, *health, *install]
        join:
          files: ["**/pkg/join/**"]
          deny: [*cli, *server, *agent, *controllers, *node, *simulated, *health, *install]
        simulated:
          files: ["**/pkg/simulated/**"]
          deny: [*cli, *server, *agent, *controllers, *node, *join, *health, *install]
        health:
          files: ["**/pkg/health/**"]
          deny: [*cli, *server, *agent, *controllers, *node, *join, *simulated, *install]
        install:
          files: ["**/pkg/install/**"]
          deny: [*cli, *server, *agent, *controllers, *node, *join, *simulated, *health]
        status:
          files: ["**/pkg/status/**"]
          deny: [{pkg: github.com/lite/lite/, desc: status is a leaf}]
  exclusions:
    rules:
      # A document in a test cannot be folded.
      - {path: '_test\.go$', linters: [lll]}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
