# Makes this shell's new namespaces look like a machine of their own, whose disk
# is the directory $1, and runs the rest of the arguments there.
set -eu
disk=$1
shift

ip link set lo up
hostname box
# A new network namespace starts with a copy of this.
echo 0 >/proc/sys/net/ipv4/ip_forward

# /sys must show this network namespace, and only the cgroups below this one.
controllers=$(cut -d: -f2 /proc/self/cgroup)
umount -R /sys
mount -t sysfs sysfs /sys
if [ -n "$controllers" ]; then
	mount -t tmpfs tmpfs /sys/fs/cgroup
	for controller in $controllers; do
		mkdir "/sys/fs/cgroup/${controller#name=}"
		mount -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/${controller#name=}"
	done
else
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	# A cgroup that holds processes cannot pass controllers on.
	mkdir /sys/fs/cgroup/init
	while read -r pid </sys/fs/cgroup/cgroup.procs; do echo "$pid" >/sys/fs/cgroup/init/cgroup.procs; done
	sed 's/[^ ][^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
fi

mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/box "$disk/lib" "$disk/log" "$disk/etc" "$disk/etc-work"
mount --bind "$disk/lib" /var/lib
mount --bind "$disk/log" /var/log
mount -t overlay -o "lowerdir=/etc,upperdir=$disk/etc,workdir=$disk/etc-work" overlay /etc
rm -rf /etc/resolv.conf /etc/cni /etc/lite
echo 'nameserver 127.0.0.1' >/etc/resolv.conf

# The kubelet sets these, and no namespace would keep that from the real machine.
for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
	copy=/run/box/$(basename "$name")
	cat "/proc/sys/$name" >"$copy"
	mount --bind "$copy" "/proc/sys/$name"
done
mount --make-rshared /

# As process 1, this shell reaps the orphans while it waits.
"$@"
exit
