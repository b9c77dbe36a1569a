#!/bin/sh
# dpkg passes "upgrade"; rpm, the number of versions that will be installed.
# This keeps the binary that is about to be replaced, for `lite upgrade` to go back to.
set -e
case "$1" in
upgrade | [2-9]*) ;;
*) exit 0 ;;
esac

if [ -x /usr/bin/lite ] && [ -d /run/systemd/system ] && systemctl is-active --quiet lite.service; then
	mkdir -p /usr/lib/lite
	ln -f /usr/bin/lite /usr/lib/lite/replaced || cp -p /usr/bin/lite /usr/lib/lite/replaced
fi
