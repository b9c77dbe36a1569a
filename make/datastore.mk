SEED ?= 1

.PHONY: evidence-datastore bench-datastore

evidence-datastore: ## the datastore's fault tests at full length; SEED=N varies them
	go test -vet=off -count=1 -timeout 60m -v ./pkg/datastore -long -seed $(SEED)

# etcd is built from the module that go.mod already holds.
bench-datastore: build ## creates, lists and starts, against etcd; KUBE_APISERVER=FILE also compares through the API
	go build -o bin/tools/etcd go.etcd.io/etcd/server/v3
	go test -vet=off -run '^$$' -bench Create -benchtime 20000x ./pkg/datastore -etcd '$(CURDIR)/bin/tools/etcd'
	go test -vet=off -run '^$$' -bench 'Open|List' ./pkg/datastore
	LITE_BINARY='$(CURDIR)/bin/lite' go test -vet=off -run '^$$' -bench . -benchtime 10000x ./test/datastore \
		-etcd '$(CURDIR)/bin/tools/etcd' -kube-apiserver '$(KUBE_APISERVER)'
