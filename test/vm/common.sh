# What the devices' scripts share.
set -eu
trap '[ $? = 0 ] || { lite status; lite kubectl get pods,services; lite kubectl get events | tail -20; journalctl -u lite -n 40 --no-pager; } || true' EXIT

say() { echo "== $*"; }
await() {
	deadline=$(($(date +%s) + 600))
	while [ "$(date +%s)" -lt $deadline ]; do
		if sh -ec "$1" >/run/output 2>&1; then return; fi
		sleep 2
	done
	cat /run/output
	echo "gave up waiting for: $1"
	return 1
}
upgrade() { lite upgrade --sha256="$(sha256sum "$1" | cut -d' ' -f1)" "$@"; }
undone() { ! upgrade /mnt/broken; }
# starts waits for so many starts of the pod, which answers on the bridge's address unless the device has another.
starts() { await "test \$(busybox timeout 20 busybox wget -qO- ${2:-10.42.0.1}:8080 | wc -l) = $1"; }
