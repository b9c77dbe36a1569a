#!/usr/bin/env bash
# Packs a Linux binary: package.sh BINARY GOARCH OUTPUT.deb|OUTPUT.rpm
# The Makefile sets NFPM, VERSION and COMPRESSION.
set -euo pipefail

export BINARY=$1 ARCH=$2
[[ $ARCH != arm ]] || ARCH=arm7

# Versions must sort as releases do: v1.2.0-rc.1 is 1.2.0~rc.1, which is before
# 1.2.0, and four commits after v1.2.0 is 1.2.0+4.gabc1234, which is after it.
case $VERSION in
v[0-9]*) PACKAGE_VERSION=$(sed -E 's/^v//; s/-([0-9]+-g[0-9a-f]+|dirty)/+\1/; s/^([0-9.]+)-/\1~/; s/-/./g' <<<"$VERSION") ;;
*) PACKAGE_VERSION=0.0.0+${VERSION//[^[:alnum:]]/.} ;;
esac
export PACKAGE_VERSION

# nfpm does not expand a variable in every field.
sed "s/\${COMPRESSION}/$COMPRESSION/" packaging/nfpm.yaml | "$NFPM" package --config - --packager "${3##*.}" --target "$3"
