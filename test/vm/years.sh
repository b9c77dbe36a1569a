# A site that the last release installed, through upgrades, a power cut, a reboot, and the loss of its data.
# /mnt has lite, released, broken, busybox.tar, web.yaml, key.txt, and settings, which says how to reach an S3.
. /mnt/common.sh
. /mnt/settings

boot=$(($(cat /root/boots 2>/dev/null || echo 0) + 1))
echo $boot >/root/boots
# watched runs a command, during which the pod must answer every request and never restart.
watched() {
	pid=$(pidof -s httpd)
	rm -f /run/missed
	while sleep 2; do busybox timeout 20 busybox wget -qO /dev/null 10.42.0.1:8080 || date >>/run/missed; done &
	"$@"
	kill $!
	test ! -e /run/missed
	kill -0 "$pid"
}

if [ $boot = 1 ]; then
	echo 127.0.0.1 localhost >/etc/hosts
	say "the last release runs a pod with a volume"
	install -D -m 600 /mnt/busybox.tar /var/lib/lite/images/busybox.tar
	/mnt/released install --node=local
	sed 's|^\( *\)volumeMounts:.*|&\n\1lifecycle: {preStop: {exec: {command: [sh, -c, "sleep 3; echo preStop >/data/hook"]}}}|; s/Seconds: 1/Seconds: 8/' \
		/mnt/web.yaml >/var/lib/lite/manifests/web.yaml
	starts 1
	lite kubectl create configmap kept

	say "it is upgraded, and the pod keeps answering"
	watched /mnt/lite upgrade --trial=10s --timeout=15m
	cmp /mnt/lite /usr/local/bin/lite

	say "a broken upgrade undoes itself while the pod keeps answering"
	watched undone
	await 'lite status | grep "was undone"'
	lite kubectl get configmap kept

	say "the power fails while another is on trial"
	touch /run/hang
	upgrade /mnt/broken &
	await 'cmp /mnt/broken /usr/local/bin/lite'
	sync -f /var/lib/lite/storage
	echo b >/proc/sysrq-trigger
fi

if [ $boot = 2 ]; then
	starts 2
	cmp /mnt/lite /usr/local/bin/lite
	await 'lite status'
	lite kubectl get configmap kept

	say "at a reboot, the pod has its preStop hook"
	test ! -e /var/lib/lite/storage/pvc-*/hook
	mkdir /run/systemd/system/device.service.d
	printf '[Unit]\nSuccessAction=none\nFailureAction=none\n' >/run/systemd/system/device.service.d/reboot.conf
	systemctl daemon-reload
	systemctl reboot
	sleep 600
fi

starts 3
grep preStop /var/lib/lite/storage/pvc-*/hook
test "$(lite kubectl get pods -o jsonpath={..phase})" = Running

say "with a wrong clock, backups to S3 wait, and status says why"
link=$(ls /sys/class/net | grep '^e')
ip link set "$link" up
ip address add 10.0.2.15/24 dev "$link"
lite install $reach --etcd-s3-bucket=backups --etcd-s3-folder=site --backup-recipient="$recipient"
await 'lite status | grep "no backup has reached S3.*clock"'
date -s "$(busybox wget -SqO /dev/null "http://$s3/status" 2>&1 | sed -n 's/^ *Date: //p')" >/dev/null
await 'lite status && lite status | grep "Off-device.*the newest"'

say "a site whose data directory was deleted comes back from S3 with its volume's data"
lite uninstall --purge
test ! -e /var/lib/lite -a ! -e /etc/lite
hash -r
/mnt/lite restore $reach --identity /mnt/key.txt s3://backups/site
starts 4 10.0.2.15
lite kubectl get configmap kept
await 'lite status'
lite report -o /root/report.tar.gz
tar -xzOf /root/report.tar.gz >/root/report
grep -q 'running the kubelet' /root/report
test -z "$(grep -F "${reach##*=}" /root/report)"
say "all passed"
