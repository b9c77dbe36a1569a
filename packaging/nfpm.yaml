# scripts/package.sh sets the variables.
name: lite
arch: ${ARCH}
platform: linux
version: ${PACKAGE_VERSION}
version_schema: none
release: "1"
section: admin
maintainer: The lite authors
homepage: https://github.com/lite/lite
license: Apache-2.0
description: |-
  Kubernetes for small machines
  One static binary serves the Kubernetes API from SQLite, runs upstream's
  controllers and scheduler, and applies a directory of manifests.
# For --node=local.
suggests: [containerd, runc, nftables]

# The configuration file is not the package's: `lite install` edits it, and an
# upgrade must never stop to ask about it.
contents:
  - {src: "${BINARY}", dst: /usr/bin/lite, expand: true, file_info: {mode: 0755}}
  - {src: packaging/systemd/lite.service, dst: /usr/lib/systemd/system/lite.service, file_info: &text {mode: 0644}}
  - {src: packaging/systemd/user/lite.service, dst: /usr/lib/systemd/user/lite.service, file_info: *text}
  - {src: packaging/systemd/sysusers.conf, dst: /usr/lib/sysusers.d/lite.conf, file_info: *text}
  - {dst: /usr/share/lite, type: dir, file_info: {mode: 0755}}
  - {src: packaging/systemd/node.conf, dst: /usr/share/lite/node.conf, file_info: *text}
  - {src: packaging/config.yaml, dst: /usr/share/lite/config.yaml, file_info: *text}
  - {src: manifests/examples/quickstart.yaml, dst: /usr/share/lite/quickstart.yaml, file_info: *text}
  - {src: manifests/examples/web.yaml, dst: /usr/share/lite/web.yaml, file_info: *text}
  - {src: LICENSE, dst: /usr/share/doc/lite/copyright, packager: deb, file_info: *text}
  - {src: LICENSE, dst: /usr/share/licenses/lite/LICENSE, type: license, packager: rpm, file_info: *text}

scripts:
  preinstall: packaging/scripts/preinstall.sh
  postinstall: packaging/scripts/postinstall.sh
  preremove: packaging/scripts/preremove.sh
  postremove: packaging/scripts/postremove.sh

deb:
  compression: ${COMPRESSION}
rpm:
  compression: ${COMPRESSION}
  buildhost: localhost
