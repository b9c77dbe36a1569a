CONFORMANCE := $(CURDIR)/bin/conformance
# A copy of go.mod takes the suite's further modules. It resolves the same
# versions, so the suite shares lite's build cache.
CONFORMANCE_MOD := -mod=mod -modfile='$(CONFORMANCE)/go.mod'
NODE ?= local

.PHONY: conformance conformance-node
conformance-node:
	@case '$(NODE)' in local|simulated) ;; *) echo 'NODE=$(NODE) is neither local nor simulated' >&2; exit 2;; esac

conformance: conformance-node build bin/conformance/e2e.test ## upstream's conformance tests on NODE; ONLY=REGEXP picks some
	$(if $(filter local,$(NODE)),$(MAKE) $(CONTAINERD)/containerd)
	CI=true PATH='$(CURDIR)/$(CONTAINERD)':"$$PATH" LITE_BINARY='$(CURDIR)/bin/lite' \
		go test -C test/conformance -tags conformance -count=1 -vet=off -timeout 130m -v \
		-run '(?i)$(NODE)' -tools '$(CONFORMANCE)' -only '$(ONLY)' -kubernetes "$$(go list -m -f '{{.Dir}}' k8s.io/kubernetes)"

bin/conformance/e2e.test: go.mod
	mkdir -p '$(CONFORMANCE)' && cp go.mod go.sum '$(CONFORMANCE)'
	go build $(CONFORMANCE_MOD) -ldflags '-s -w' -o '$(CONFORMANCE)/' github.com/onsi/ginkgo/v2/ginkgo \
		k8s.io/kubernetes/test/images/agnhost k8s.io/kubernetes/test/images/nonewprivs k8s.io/sample-apiserver
	go build $(CONFORMANCE_MOD) -ldflags '-s -w' -o '$(CONFORMANCE)/etcd' go.etcd.io/etcd/server/v3
	go test $(CONFORMANCE_MOD) -c -vet=off -ldflags '-s -w $(UPSTREAM_VERSION)' -o $@ k8s.io/kubernetes/test/e2e

.PHONY: bench-network-policy
bench-network-policy: build ## 200 policies over 100 pods; needs root and iperf3
	$(BENCH) ./test/node -v -bench NetworkPolicy -benchtime 1x
