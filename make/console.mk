CONSOLE := pkg/server/console/web
CONSOLE_TOOLS := $(CONSOLE)/node_modules/.package-lock.json

.PHONY: console console-tools check-console

console: $(CONSOLE_TOOLS) ## formats the web console's source, and writes the page that the binary embeds; needs npm
	cd $(CONSOLE) && npm run --silent format && npm run --silent build

check-console: $(CONSOLE_TOOLS) ## type-checks and lints that source, and fails if the page is out of date
	cd $(CONSOLE) && npm run --silent check

console-tools: $(CONSOLE_TOOLS)

$(CONSOLE_TOOLS): $(CONSOLE)/package-lock.json
	cd $(CONSOLE) && npm ci --ignore-scripts --no-audit --no-fund
