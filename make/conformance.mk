CONFORMANCE := $(CURDIR)/bin/conformance
# A copy of go.mod takes the suite's further modules. It resolves the same
# versions, so the suite shares lite's build cache.
CONFORMANCE_MOD := -mod=mod -modfile='$(CONFORMANCE)/go.mod'

.PHONY: conformance
conformance: build bin/conformance/e2e.test ## upstream's conformance tests; ONLY=REGEXP picks some
	LITE_BINARY='$(CURDIR)/bin/lite' go test -C test/conformance -tags conformance -count=1 -timeout 70m -v \
		-tools '$(CONFORMANCE)' -only '$(ONLY)'

bin/conformance/e2e.test: go.mod
	mkdir -p '$(CONFORMANCE)' && cp go.mod go.sum '$(CONFORMANCE)'
	go build $(CONFORMANCE_MOD) -o '$(CONFORMANCE)/ginkgo' github.com/onsi/ginkgo/v2/ginkgo
	go test $(CONFORMANCE_MOD) -c -vet=off -ldflags '-s -w' -o $@ k8s.io/kubernetes/test/e2e
