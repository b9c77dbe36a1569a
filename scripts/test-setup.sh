#!/usr/bin/env bash
# Installs what the tests need, with micromamba and, as root on Debian or Ubuntu, with apt.
# Where it cannot, `make test` lists the tests that it has to leave out.
set -euo pipefail

# Debian has no S3 server.
conda=$(dirname "$0")/../bin/tools/conda
if [[ ! -x $conda/bin/weed ]] && command -v micromamba >/dev/null; then
	micromamba create --yes --quiet --prefix "$(realpath -m "$conda")" --channel conda-forge seaweedfs age || [[ -z ${CI:-} ]]
fi

((EUID == 0)) && command -v apt-get >/dev/null && command -v dpkg-query >/dev/null || exit 0

missing=()
for package in systemd-container dbus dbus-user-session procps qemu-user-static \
	containerd runc nftables iptables iproute2 containernetworking-plugins busybox-static socat postgresql pgbouncer gcc libc6-dev \
	openssl xz-utils chromium-headless-shell fonts-dejavu-core; do
	# Docker's own packages bring the first two, and clash with Debian's. So does the other busybox.
	[[ $package != @(containerd|runc|busybox-static) ]] || ! command -v "${package%-static}" >/dev/null || continue
	[[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing what the tests need: ${missing[*]}"
if ! { apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends --no-remove "${missing[@]}"; }; then
	echo "Cannot install those, so the tests that need them cannot run." >&2
	[[ -z ${CI:-} ]]
fi
