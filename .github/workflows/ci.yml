name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2 # for the tests' S3 server
      - name: Let tests make user namespaces, and filter on bridges
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0 && sudo modprobe br_netfilter
      - run: sudo --preserve-env env "PATH=$PATH" .ci/run
      - name: Conformance, which is too slow for every change
        if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: |
          sudo apt-get install --yes --no-install-recommends curl dnsutils netcat-openbsd nginx-light socat
          sudo --preserve-env env "PATH=$PATH" make conformance
          sudo --preserve-env env "PATH=$PATH" make conformance NODE=simulated

  slow:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    name: ${{ matrix.targets }}
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        include:
          - targets: test-containerd2
          - targets: test-envtest
          - targets: test-last-release
          - targets: soak
          - targets: test-vm
            packages: mmdebstrap debian-archive-keyring qemu-system-x86
          - targets: release test-release
            packages: buildah rpm
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # test-release clones the commit, and two targets build the last release
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2 # for the tests' S3 server
      - run: sudo modprobe br_netfilter && sudo git config --system --add safe.directory '*'
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends ${{ matrix.packages }}
      - run: sudo --preserve-env env "PATH=$PATH" make test-setup ${{ matrix.targets }}
