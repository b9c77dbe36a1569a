# The life of a device that has no network, over two boots. /mnt has lite, broken, lite.deb, busybox.tar, web.yaml, hello.wasm and hello.yaml.
. /mnt/common.sh
greets() { await 'busybox timeout 20 busybox wget -qO- 10.42.0.1:8081/say:Hello | grep Hello'; }

if [ ! -e /root/booted ]; then
	touch /root/booted
	test "$(stat -f -c %T /sys/fs/cgroup)" = cgroup2fs
	containerd --version
	# The second boot is ten years earlier.
	date -s '10 years' >/dev/null
	fallocate -l 128M /swap && chmod 600 /swap && mkswap -q /swap && swapon /swap

	say "a control plane becomes a node in one line, beside the host's own containerd"
	systemctl start containerd
	/mnt/lite install
	lite kubectl create configmap kept
	rm -f /etc/hosts
	lite install --node=local --disable=wasm 2>&1 | grep /etc/hosts
	echo 127.0.0.1 localhost >/etc/hosts
	lite install --node=local
	lite kubectl get configmap kept
	test -z "$(systemd-analyze verify /etc/systemd/system/lite.service 2>&1)"
	test "$(readlink "/proc/$(systemctl show --value -p MainPID lite)/ns/mnt")" = "$(readlink /proc/1/ns/mnt)"
	test -z "$(find /var/lib/lite -user lite)"
	lite images import /mnt/busybox.tar
	cp /mnt/web.yaml /var/lib/lite/manifests
	starts 1
	grep kubepods "/proc/$(pidof httpd)/cgroup"
	await 'lite kubectl exec deploy/web -- wget -qO- web:8080'
	await 'lite kubectl top pod | grep web'

	say "limits hold"
	lite kubectl run greedy --image=busybox:1.37 --restart=Never --override-type=strategic \
		--overrides='{"spec": {"containers": [{"name": "greedy", "resources": {"limits": {"memory": "16Mi"}}}]}}' -- sh -c 'sleep 5; head -c 200000000 /dev/zero | tail -n 1'
	# On a slow machine containerd may miss the cause.
	await 'lite kubectl get pod greedy -o jsonpath={..exitCode} | grep 137'

	say "WebAssembly runs in a scope of its own, and its limits hold too"
	lite images import /mnt/hello.wasm
	cp /mnt/hello.yaml /var/lib/lite/manifests
	greets
	grep 'kubepods.*/wasm-.*scope' "/proc/$(pidof lite-wasm-monitor)/cgroup"
	await 'lite kubectl top pod | grep hello'
	lite kubectl run tight --image=localhost/hello --restart=Never --override-type=strategic \
		--overrides='{"spec": {"runtimeClassName": "wasm", "containers": [{"name": "tight", "resources": {"limits": {"memory": "64Mi"}}}]}}' -- hoard
	await 'lite kubectl get pod tight | grep OOMKilled'

	say "pods outlive an upgrade"
	pid=$(pidof httpd lite-wasm-monitor)
	/mnt/lite install
	await 'lite kubectl exec deploy/web -- true'
	test "$(pidof httpd lite-wasm-monitor)" = "$pid"
	lite status
	free -m
	journalctl -u lite -p warning --no-pager

	say "the power fails"
	sync -f /var/lib/lite/storage
	echo b >/proc/sysrq-trigger
fi

starts 2
greets
await 'lite status'

say "without the node, its pods end and the service is unprivileged again"
lite install --node=none
test -z "$(pidof httpd lite-wasm lite-wasm-monitor)"
test "$(ps -o user= -p "$(systemctl show --value -p MainPID lite)")" = lite
lite install --node=local
starts 3

say "a purge leaves nothing"
lite uninstall --purge
test -z "$(pidof httpd; nft list tables; grep /lite /proc/mounts; ip -o link | grep -v lo:; find /sys/fs/cgroup /var/lib /run -maxdepth 1 -name 'kubepods*' -o -name lite)"
systemctl is-active containerd

say "an agent is installed in one line too, and keeps no token"
ip link add lan up type bridge
ip address add 198.51.100.2/24 dev lan
ip address add 198.51.100.3/24 dev lan
systemd-run --unit other /mnt/lite server --data-dir /root/other --bind-address 198.51.100.2
/mnt/lite status --data-dir /root/other --wait --timeout 4m >/dev/null
/mnt/lite install --role=agent --node-ip 198.51.100.3 --server https://198.51.100.2:6443 --token "$(/mnt/lite token create --data-dir /root/other)"
await 'lite kubectl --data-dir /root/other wait --for=condition=Ready nodes --all'
test -z "$(find /etc/lite -type f -perm /o=r; grep -r lite1- /etc/lite)"

say "an agent's broken upgrade undoes itself too, and a good one stays"
undone
await 'lite status | grep "was undone"'
{ cat /mnt/lite; echo next; } >/root/next
chmod +x /root/next
/root/next upgrade --trial=10s --timeout=15m
cmp /root/next /usr/local/bin/lite
await 'lite status'
lite uninstall --purge
systemctl stop other
ip link delete lan

say "removing the package leaves nothing but the data"
dpkg -i /mnt/lite.deb
hash -r
lite images import /mnt/busybox.tar
cp /mnt/web.yaml /var/lib/lite/manifests
lite install --node=local
starts 1
dpkg -r lite
test -z "$(pidof httpd; nft list tables; grep /lite /proc/mounts)"
test -s /var/lib/lite/storage/*/index.html
say "all passed"
