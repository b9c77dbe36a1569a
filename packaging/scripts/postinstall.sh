#!/bin/sh
# dpkg passes "configure" and any earlier version; rpm, the number of versions installed.
set -e
case "$1" in
configure) upgrade=$2 ;;
1) upgrade= ;;
[0-9]*) upgrade=yes ;;
*) exit 0 ;;
esac
# dpkg also names an earlier version after a removal without a purge.
if [ -e /var/lib/lite.removed ]; then
	upgrade=
	rm /var/lib/lite.removed
fi

if command -v systemd-sysusers >/dev/null; then
	systemd-sysusers /usr/lib/sysusers.d/lite.conf
elif ! id lite >/dev/null 2>&1; then
	useradd --system --user-group --home-dir /var/lib/lite --shell /usr/sbin/nologin lite
fi

# may ACTION: systemd runs, and Debian's policy, which image builders set, allows it.
may() {
	[ -d /run/systemd/system ] && { [ ! -x /usr/sbin/policy-rc.d ] || /usr/sbin/policy-rc.d lite "$1"; }
}

# A service that does not start must not leave the package half installed.
if [ -n "$upgrade" ]; then
	[ ! -d /run/systemd/system ] || systemctl daemon-reload || true
	# The guard is the binary that is known to run, if that has one.
	guard=/usr/lib/lite/replaced
	$guard upgrade --help 2>&1 | grep -q -- --rollback || guard=/usr/bin/lite
	if ! may restart; then
		:
	elif [ -e /usr/lib/lite/replaced ] && [ ! -e /etc/systemd/system/lite.service ]; then
		$guard upgrade --from-package || true
	else
		systemctl try-restart lite.service || true
	fi
	rm -f /usr/lib/lite/replaced
elif may start; then
	/usr/bin/lite install || true
else
	if [ ! -e /etc/lite/config.yaml ]; then
		umask 022
		mkdir -p /etc/lite
		{ cat /usr/share/lite/config.yaml && echo 'data-dir: /var/lib/lite'; } >/etc/lite/config.yaml
	fi
	if command -v systemctl >/dev/null; then
		systemctl enable lite.service || true
	fi
fi
