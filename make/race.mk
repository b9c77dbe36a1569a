# The race detector needs a build of its own, which is affordable only without Kubernetes' own module. So these are
# the packages under pkg that have tests, and whose tests do not import it.
RACE_PACKAGES = $(shell go list -test -f '{{.ImportPath}} {{.Deps}}' ./pkg/... | sed -n '/[[ ]k8s\.io\/kubernetes\//d; s/^\([^ ]*\)\.test .*/\1/p')
# The detector cannot see SQLite's memory, which is outside Go's heap. kine's ListStream races with itself, on a revision that
# has the same value in every row.
UNINSTRUMENTED := modernc.org/sqlite/lib modernc.org/libc/... github.com/k3s-io/kine/pkg/logstructured/sqllog
# Without inlining and debug information it compiles sooner.
RACE_FLAGS := -race -gcflags='all=-l -dwarf=false' -gcflags='std=-dwarf=false' $(UNINSTRUMENTED:%=-gcflags='%=-race=false -dwarf=false')
# With -short, this one skips the tests that count allocations or read large files, so it also runs without the detector.
ALSO_PLAIN := ./pkg/manifest/parse

.PHONY: test-race test-others

test-race: test-setup ## the tests of the packages that build without k8s.io/kubernetes, under the race detector
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test $(RACE_FLAGS) -short -count=1 -parallel 4 -vet=off -timeout 15m $(RACE_PACKAGES)

test-others: PACKAGES = $(filter-out $(RACE_PACKAGES),$(shell go list ./...)) $(ALSO_PLAIN)
test-others: test ## the tests that test-race leaves out
