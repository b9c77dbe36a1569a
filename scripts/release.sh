#!/usr/bin/env bash
# Builds a release: release.sh OUTPUT-DIR OS/ARCH...
# The Makefile sets VERSION, TOOLEXEC, LDFLAGS, AMD64_LDFLAGS, XZ_PRESET and what package.sh needs.
set -euo pipefail

dist=$1
shift

# Nothing of this machine or this moment may reach the files.
umask 022
export LC_ALL=C TZ=UTC GOAMD64=v1 GOARM64=v8.0 GOARM=7
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
unset XZ_OPT XZ_DEFAULTS TAR_OPTIONS

mkdir -p "$dist"
rm -f "$dist"/lite-* "$dist"/SHA256SUMS
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# build OUTPUT [FLAG...] builds for the platform of the loop below.
build() { GOOS=$os GOARCH=$arch go build -buildvcs=false -toolexec "$TOOLEXEC" -ldflags "$ldflags" -o "$@" ./cmd/lite; }
pack() {
	cp LICENSE README.md manifests/examples/quickstart.yaml "$stage/$1"
	# One thread, as xz's output depends on whether it has more.
	tar -C "$stage" --create --format=ustar --sort=name --mtime="@$SOURCE_DATE_EPOCH" \
		--owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX,a-s "$1" | xz -T1 "-$XZ_PRESET" >"$dist/$1.tar.xz"
	rm -r "${stage:?}/$1"
}

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=lite-$VERSION-$os-${arch/%arm/armv7}
	echo "building $name"
	ldflags=$LDFLAGS
	[[ $arch != amd64 ]] || ldflags+=" $AMD64_LDFLAGS"
	build "$stage/$name/lite"
	if [[ $os == linux ]]; then
		cp -R manifests/examples/web.yaml packaging/systemd "$stage/$name"
		scripts/package.sh "$stage/$name/lite" "$arch" "$dist/$name.deb"
		scripts/package.sh "$stage/$name/lite" "$arch" "$dist/$name.rpm"
		core=lite-core-${name#lite-}
		build "$stage/$core/lite" -tags core
		pack "$core"
	fi
	pack "$name"
done

cd "$dist"
sha256sum lite-* >SHA256SUMS
