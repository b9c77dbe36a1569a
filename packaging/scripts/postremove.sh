#!/bin/sh
# The settings and the data outlive even a purge: only `lite uninstall --purge` deletes those.
set -e
case "$1" in
remove) touch /var/lib/lite.removed ;; # for postinstall
purge) rm -f /var/lib/lite.removed ;;
esac

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
