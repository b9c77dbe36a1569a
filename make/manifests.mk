FUZZTIME ?= 1m

.PHONY: bench-manifests fuzz-manifests

bench-manifests: build ## time and memory for 1,000 and 10,000 objects
	go test -vet=off -run '^$$' -bench . -p 1 ./pkg/controllers/manifests/...
	LITE_BINARY='$(CURDIR)/bin/lite' go test -vet=off -run '^$$' -bench . -benchtime 1x -timeout 20m ./test/manifests

fuzz-manifests: ## the manifest reader, for FUZZTIME
	go test -vet=off -run '^$$' -fuzz FuzzFile -fuzzminimizetime 1s -fuzztime $(FUZZTIME) ./pkg/manifest/parse

.PHONY: bench-fleet
bench-fleet: ## 1,000 devices that poll one registry; needs docker-registry
	go test -vet=off -run '^$$' -v -bench Polling -benchtime 1x ./test/fleet
