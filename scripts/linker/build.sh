#!/usr/bin/env bash
# Builds Go's own linker with one change: build.sh OUTPUT
#
# text/template looks methods up by a name that the linker cannot know, so the linker keeps every exported method of every type.
# This one keeps them for the types in template-packages.txt, and treats the others as it would in a program without templates.
set -euo pipefail

output=$(realpath -m "$1")
goroot=$(go env GOROOT)
source=$goroot/src/cmd/link/internal/ld
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

sed -e 's/d\.reflectSeen || d\.ldr\.IsReflectMethod(symIdx)$/& \&\& !strings.HasPrefix(d.ldr.SymName(symIdx), "text\/template.")/' \
	-e 's/if \((d\.reflectSeen && (m\.isExported() \)/if m.isExported() \&\& templatesReach(d.ldr.SymName(m.src)) || \1/' \
	"$source/deadcode.go" >"$work/deadcode.go"
if [[ $(grep -c 'text/template\.")$\|templatesReach' "$work/deadcode.go") != 2 ]]; then
	echo "$0 does not know the linker of $(go env GOVERSION), and uses it unchanged. The binary will be larger." >&2
	install -D "$(go tool -n link)" "$output"
	exit
fi

cat >>"$work/deadcode.go" <<EOF

// A struct without a name has the methods of what it embeds.
var templateTypes = []string{"struct {", $(sed -e '/^#/d' -e 's|[^/]$|&.|' -e 's/.*/"&",/' "$(dirname "$0")/template-packages.txt" | tr -d '\n')}

func templatesReach(symbol string) bool {
	name := strings.TrimLeft(strings.TrimPrefix(symbol, "type:"), "*")
	for _, prefix := range templateTypes {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}
EOF
echo "{\"Replace\": {\"$source/deadcode.go\": \"$work/deadcode.go\"}}" >"$work/overlay.json"

# Go refuses an overlay in the module cache, where a downloaded toolchain lives. The linker needs no modules.
cd "$work"
GOOS='' GOARCH='' GOTOOLCHAIN=local GOMODCACHE=$work/modules "$goroot/bin/go" build -overlay overlay.json -o "$output" cmd/link
