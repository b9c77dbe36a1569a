SEED ?= 1

.PHONY: evidence-datastore bench-datastore

evidence-datastore: ## the datastore's fault tests at full length; SEED=N varies them
	go test -vet=off -count=1 -timeout 60m -v ./pkg/datastore/sqlite -long -seed $(SEED)

bench-datastore: bin/stock/etcd ## the store alone: creates against etcd, lists and starts
	go test -vet=off -run '^$$' -bench Create -benchtime 20000x -count 3 ./pkg/datastore/sqlite -etcd '$(CURDIR)/bin/stock/etcd'
	go test -vet=off -run '^$$' -bench 'Open|List' ./pkg/datastore/sqlite
