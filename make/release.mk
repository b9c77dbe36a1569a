PREFIX ?= /usr/local
DIST ?= bin/release
PLATFORMS ?= linux/amd64 linux/arm64 linux/arm darwin/arm64
# The archives' and the packages'. XZ_PRESET=0 COMPRESSION=gzip is much quicker.
XZ_PRESET ?= 6
COMPRESSION ?= xz
NFPM ?= bin/tools/nfpm-v2.48.0
PACKAGING = NFPM='$(NFPM)' VERSION='$(VERSION)'

.PHONY: install release test-release test-deb

install: build ## the binary alone, to DESTDIR and PREFIX
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 bin/lite '$(DESTDIR)$(PREFIX)/bin/lite'

release: $(NFPM) $(LINKER) ## archives, packages and checksums for PLATFORMS, in DIST; each platform is a cold build
	$(PACKAGING) TOOLEXEC='$(TOOLEXEC)' LDFLAGS='$(LDFLAGS)' AMD64_LDFLAGS='$(AMD64_LDFLAGS)' XZ_PRESET=$(XZ_PRESET) COMPRESSION=$(COMPRESSION) scripts/release.sh '$(DIST)' $(PLATFORMS)

test-release: $(NFPM) ## checks what `make release` left in DIST, and the container image; needs root; ONLY=REGEXP picks tests
	$(call check-only,test/release)
	CI=true NFPM='$(abspath $(NFPM))' go test -C test/release -count=1 -vet=off -timeout 90m -v -run '$(ONLY)' -dist '$(abspath $(DIST))'

# For test/install and test/vm: BINARY, packed quickly as DEB.
test test-vm: $(NFPM)
test-deb: $(NFPM)
	$(PACKAGING) COMPRESSION=none scripts/package.sh '$(BINARY)' $(shell go env GOARCH) '$(DEB)'

bin/tools/nfpm-%:
	GOBIN='$(CURDIR)/bin/tools' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$*
	mv bin/tools/nfpm $@
