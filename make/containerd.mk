CONTAINERD_VERSION ?= v2.4.3
CONTAINERD := bin/tools/containerd-$(CONTAINERD_VERSION)

.PHONY: test-containerd2
test-containerd2: build $(CONTAINERD)/containerd ## the node's tests on containerd 2; needs root; ONLY=REGEXP picks tests
	$(call check-only,test/node)
	CI=true PATH='$(CURDIR)/$(CONTAINERD)':"$$PATH" LITE_BINARY='$(CURDIR)/bin/lite' go test -count=1 -vet=off -timeout 30m ./test/node -run '$(ONLY)'

# The directory gets its name last, so that a build which is cut short leaves no half.
$(CONTAINERD)/containerd:
	GOBIN='$(CURDIR)/$(CONTAINERD).tmp' go install -ldflags '-s -w' \
		$(patsubst %,github.com/containerd/containerd/v2/cmd/%@$(CONTAINERD_VERSION),containerd containerd-shim-runc-v2 ctr)
	mv '$(CONTAINERD).tmp' '$(CONTAINERD)'
