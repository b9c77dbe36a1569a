#!/bin/sh
# dpkg passes "remove" and rpm 0, unless this is an upgrade.
set -e
case "$1" in
remove | 0) ;;
*) exit 0 ;;
esac

if [ -d /run/systemd/system ]; then
	systemctl disable --now lite-upgrade.service 2>/dev/null || true
	systemctl stop lite.service || true
fi
# Without the binary, nothing could end the pods of a local node.
if [ -e /run/lite/node.json ]; then
	/usr/bin/lite uninstall || true
fi
if command -v systemctl >/dev/null; then
	systemctl disable lite.service || true
fi
rm -rf /usr/lib/lite
rm -f /etc/systemd/system/lite-upgrade.service /etc/systemd/system/lite.service.d/10-install.conf
rmdir /etc/systemd/system/lite.service.d 2>/dev/null || true
