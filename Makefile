# One set of build flags for build, test, vet and lint: each further set costs
# a cold build of Kubernetes.
export CGO_ENABLED := 0
PLAIN_GOFLAGS := $(sort $(filter-out -gcflags=%,$(shell go env GOFLAGS)) -trimpath)
# Inlining makes the binary much larger, so only what every request runs through has it.
INLINED := std golang.org/x/... modernc.org/... k8s.io/apimachinery/... k8s.io/apiserver/... sigs.k8s.io/structured-merge-diff/...
export GOFLAGS := $(PLAIN_GOFLAGS) -gcflags=all=-l $(INLINED:%=-gcflags=%=)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
LDFLAGS := -s -w -X github.com/lite/lite/pkg/version.lite=$(VERSION)
# Go pads each function to 32 bytes on amd64, and to 16 or fewer elsewhere. There are hundreds of thousands.
AMD64_LDFLAGS := -funcalign=16
HOST_LDFLAGS = $(LDFLAGS) $(if $(filter amd64,$(shell go env GOARCH)),$(AMD64_LDFLAGS))
# For programs of upstream's own, which the benchmarks and the conformance tests build.
KUBERNETES = $(shell go list -m -f '{{.Version}}' k8s.io/kubernetes)
UPSTREAM_VERSION = $(addprefix -X k8s.io/component-base/version.,gitVersion=$(KUBERNETES) gitMajor=1 gitMinor=$(word 2,$(subst ., ,$(KUBERNETES))))
# It drops the methods that no template can reach, which are an eighth of the binary.
LINKER := bin/tools/link-$(firstword $(shell go env GOVERSION))
TOOLEXEC := "$(CURDIR)/scripts/linker/toolexec.sh" "$(CURDIR)/$(LINKER)"
GOLANGCI_LINT := bin/tools/golangci-lint-v2.15.0

.PHONY: build build-core run test-setup test test-core env docs fmt-check vet lint clean

build: $(LINKER) ## the static, stripped bin/lite
	go build -toolexec '$(TOOLEXEC)' -ldflags '$(HOST_LDFLAGS)' -o bin/lite ./cmd/lite

build-core: $(LINKER) ## bin/lite-core, without kubectl, the local node and PostgreSQL
	go build -toolexec '$(TOOLEXEC)' -tags core -ldflags '$(HOST_LDFLAGS)' -o bin/lite-core ./cmd/lite

$(LINKER): scripts/linker/build.sh scripts/linker/template-packages.txt
	$< $@ && touch $@

run: build ## a server with its data in .lite; pass further flags in ARGS
	bin/lite server --data-dir .lite $(ARGS)

# go test passes when its -run matches nothing.
check-only = @sed -n 's/^func \(Test[^(]*\).*/\1/p' $(1)/*_test.go | grep -qE '$(firstword $(subst /, ,$(ONLY)))' \
	|| { echo 'ONLY=$(ONLY) matches no test in $(1)' >&2; exit 2; }

SKIPPED := $(CURDIR)/bin/skipped-tests.txt
PACKAGES = ./...

test-setup: ## as root on Debian or Ubuntu, installs the packages that the tests need
	@scripts/test-setup.sh

# Packages run one at a time, since each starts servers of its own. Their tests mostly wait, so even two cores take four.
test: test-setup build ## unit and end-to-end tests
	@rm -f '$(SKIPPED)'
	SKIPPED_TESTS_FILE='$(SKIPPED)' LITE_BINARY='$(CURDIR)/bin/lite' go test -count=1 -p 1 -parallel 4 -vet=off -timeout 30m $(PACKAGES)
	@test ! -s '$(SKIPPED)' || { echo 'These tests were left out. As root on Debian, make test installs the packages that they need.'; sort -u '$(SKIPPED)'; }

# Completion includes kubectl's. The others are slow, and test nothing that the two builds do differently.
test-core: build build-core ## the API's end-to-end tests on bin/lite-core
	LITE_BINARY='$(CURDIR)/bin/lite-core' LITE_KUBECTL_BINARY='$(CURDIR)/bin/lite' \
		go test -count=1 -parallel 4 -vet=off -skip 'Completion|QuickStart|Interrupted|StuckRequest|WrongConfiguration' ./test/server

env: ## the variables with which your own go commands share this build's cache
	@echo "export CGO_ENABLED=$$CGO_ENABLED GOFLAGS='$$GOFLAGS'"

docs: ## docs/flags.md, from the code
	go test -vet=off ./pkg/cli -run FlagReference -update

fmt-check:
	@files=$$(gofmt -l $$(git ls-files -co --exclude-standard '*.go')); \
	test -z "$$files" || { echo "run gofmt -w on:" $$files; exit 1; }

# The few files that only the core build has are checked by its compiler: with other tags, vet analyses every dependency again.
vet:
	go vet -tags conformance,components,released ./...

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN='$(CURDIR)/bin/tools' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(@:bin/tools/golangci-lint-%=%)
	mv bin/tools/golangci-lint $@

clean:
	rm -rf bin

include $(wildcard make/*.mk)
