ENVTEST := $(CURDIR)/bin/envtest
# The release whose k8s.io modules are nearest lite's.
CONTROLLER_RUNTIME := v0.25.3
SUITES ?= client cache manager controller controller/controllerutil builder client/apiutil envtest

# The suites read files beside their source, so they run in a copy of the module. Its requirements are raised to lite's,
# so that it shares lite's build cache.
bin/envtest/controller-runtime/go.mod: go.mod
	rm -rf $(@D) && mkdir -p $(@D)
	cd $(@D) && go mod download sigs.k8s.io/controller-runtime@$(CONTROLLER_RUNTIME) \
		&& cp -R "$$(go env GOMODCACHE)/sigs.k8s.io/controller-runtime@$(CONTROLLER_RUNTIME)/." . && chmod -R u+w .
	go list -m -f '{{.Path}}@{{.Version}}' $$(awk '/^\t/ {print $$1}' go.mod | grep -Fx "$$(awk '/^\t/ {print $$1}' $@)") | (cd $(@D) && xargs go get)

.PHONY: envtest-suites test-envtest bench-envtest

envtest-suites: bin/envtest/controller-runtime/go.mod
	go test -C $(<D) -mod=mod -c -vet=off -ldflags '-s -w' -o '$(ENVTEST)/suites/' $(SUITES:%=./pkg/%)

# The tests that are skipped download Kubernetes 1.28, whatever KUBEBUILDER_ASSETS says.
test-envtest: build envtest-suites ## controller-runtime's own suites on `lite envtest`; SUITES= picks some
	@export KUBEBUILDER_ASSETS="$$(bin/lite envtest --dir '$(ENVTEST)/assets')"; failed=; \
	for suite in $(SUITES); do \
		name=$$(basename $$suite); log='$(ENVTEST)'/$$name.log; \
		(cd '$(ENVTEST)'/controller-runtime/pkg/$$suite && '$(ENVTEST)'/suites/$$name.test -test.v -test.timeout 30m \
			-test.skip /aggregatedDiscovery=false -ginkgo.no-color) >"$$log" 2>&1 || failed="$$failed $$log"; \
		echo "$$name: $$(grep -a ' Passed | ' "$$log"), $$(grep -ac -e '--- PASS' "$$log") Go tests passed"; \
	done; test -z "$$failed" || { echo "failed: see$$failed" >&2; exit 1; }

bench-envtest: build envtest-suites bin/stock/etcd bin/stock/kube-apiserver ## envtest's start, stop and its client suite, beside stock
	go build -C bin/envtest/controller-runtime -mod=mod -o '$(ENVTEST)/suites/startstop' '$(CURDIR)/test/ci/testdata/startstop/main.go'
	$(BENCH) ./test/ci -bench Envtest -benchtime $(ROUNDS)x -stock '$(CURDIR)/bin/stock' -envtest '$(ENVTEST)'
