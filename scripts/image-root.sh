#!/usr/bin/env bash
# Builds the files of the container image: root's in DIR/root, and lite's in DIR/state.
set -euo pipefail
umask 022

make install DESTDIR="$1/root" PREFIX=/usr
# For OIDC providers and webhooks that have public certificates.
install -D -m 644 -t "$1/root/etc/ssl/certs" /etc/ssl/certs/ca-certificates.crt
echo 'lite:x:65532:65532:lite:/tmp:/nonexistent' >"$1/root/etc/passwd"
echo 'lite:x:65532:' >"$1/root/etc/group"
install -d -m 1777 "$1/root/tmp"
install -d -m 700 "$1/state/lite"
