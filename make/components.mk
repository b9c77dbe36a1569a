RELAY := examples/relay

.PHONY: test-components bench-components

# The tests ask for these two themselves.
bin/components/node_modules/.bin/jco: $(RELAY)/package.json
	mkdir -p bin/components && cp $< bin/components && npm install --prefix bin/components --no-audit --no-fund && touch $@

bin/components/relay.wasm: bin/components/node_modules/.bin/jco $(addprefix $(RELAY)/,relay.js relay.wit wasi.d.ts)
	cp $(filter $(RELAY)/%,$^) $(@D) && cd $(@D) && npm run --silent check && npm run --silent build

test-components: build ## runs each file in the folder COMPONENTS as a pod; needs root
	CI=true LITE_BINARY='$(CURDIR)/bin/lite' COMPONENTS='$(abspath $(COMPONENTS))' \
		go test -count=1 -vet=off -timeout 60m -v -tags components ./test/node -run OthersComponents

bench-components: build ## the HTTP component COMPONENT: density, starts, and requests beside `wasmtime serve`; needs root and wrk
	COMPONENT='$(abspath $(COMPONENT))' $(BENCH) ./test/footprint -v -bench Component -benchtime 1x
