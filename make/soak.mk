SEED ?= 1
LENGTH ?= 1h

.PHONY: soak
soak: test-setup build ## a site in 512 MiB under the faults of SEED, for LENGTH; needs root
	CI=true LITE_BINARY='$(CURDIR)/bin/lite' go test -count=1 -vet=off -timeout 0 -v ./test/soak -seed '$(SEED)' -length '$(LENGTH)'
