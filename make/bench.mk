ROUNDS ?= 3
STOCK := $(addprefix bin/stock/,etcd kube-apiserver kube-controller-manager kube-scheduler)
BENCH := LITE_BINARY='$(CURDIR)/bin/lite' go test -vet=off -run '^$$' -timeout 0

.PHONY: bench bench-site bench-stock bench-node bench-ingress bench-wasm bench-cluster bench-cgroup bench-waits

bench: bench-site bench-cgroup bench-stock bench-node bench-ingress bench-wasm bench-cluster ## the footprint

bench-stock: build $(STOCK) ## lite beside stock Kubernetes, ROUNDS times; about 13 minutes each
	cd test/footprint && $(BENCH) -bench AgainstStock -benchtime $(ROUNDS)x -stock '$(CURDIR)/bin/stock' -output '$(CURDIR)/bin'

bench-node: build ## what the local node adds; needs root
	$(BENCH) ./test/footprint -v -bench Node -benchtime 1x

bench-ingress: build ## the Ingress beside nginx; needs root, nginx and wrk
	$(BENCH) ./test/footprint -v -bench Ingress -benchtime 1x

bench-wasm: build ## a WebAssembly pod beside a container; needs root
	$(BENCH) ./test/footprint -v -bench Wasm -benchtime 1x

bench-cluster: build ## 100 simulated nodes with 10,000 pods on PostgreSQL
	$(BENCH) ./test/footprint -v -bench Cluster -benchtime 1x

bench-cgroup: build ## lite in a small memory cgroup, made inside CGROUP
	$(BENCH) ./test/footprint -bench InCgroup -benchtime 1x -cgroup '$(CGROUP)'

bench-site: build ## real CRDs from the folder CRDS, a site with pods, and bulky data in 256 MiB; needs root
	$(BENCH) ./test/footprint -v -bench 'UnusedCRDs|Site|Secrets|History|LargeLists' -benchtime 1x -crds '$(abspath $(CRDS))' -cgroup '$(CGROUP)'

bench-waits: build ## stops, refusals, namespace deletion and new kinds
	$(BENCH) -p 1 ./test/server ./test/ci -bench . -benchtime 9x

# A copy of go.mod takes stock's further modules, and resolves the same versions.
bin/stock/go.mod: go.mod
	mkdir -p bin/stock && cp go.mod go.sum bin/stock

# Stock is compiled as upstream compiles it.
$(STOCK): GOFLAGS := $(PLAIN_GOFLAGS)

bin/stock/etcd: bin/stock/go.mod
	go build -mod=mod -modfile=$< -ldflags '-s -w' -o $@ go.etcd.io/etcd/server/v3

bin/stock/kube-%: bin/stock/go.mod
	go build -mod=mod -modfile=$< -ldflags '-s -w $(UPSTREAM_VERSION)' -o $@ k8s.io/kubernetes/cmd/kube-$*
