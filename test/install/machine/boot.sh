# Boots systemd on a scratch root in the directory $1. It runs in mount, PID and
# cgroup namespaces of its own, so no mount or write reaches the host.
set -eu
mount -t tmpfs tmpfs "$1"
cd "$1"
mkdir root
mount -t tmpfs -o mode=755 tmpfs root
for dir in usr etc var/lib/dpkg; do
	[ -d "/$dir" ] || continue
	mkdir -p "upper/$dir" "work/$dir" "root/$dir"
	mount -t overlay -o "lowerdir=/$dir,upperdir=upper/$dir,workdir=work/$dir" overlay "root/$dir"
done

cd root
for link in bin sbin lib lib64; do
	[ ! -L "/$link" ] || cp -P "/$link" .
done
mkdir -p home mnt opt root srv var/log/journal var/cache
mkdir -m 1777 tmp var/tmp
# None of the host's services start, and any lite of the host's is not there.
rm -rf etc/systemd/system/* etc/systemd/user/* etc/fstab etc/crypttab usr/sbin/policy-rc.d \
	usr/lib/systemd/system/timers.target.wants etc/lite usr/bin/lite usr/local/bin/lite usr/lib/systemd/*/lite.service
sed -i '/^lite:/d' etc/passwd etc/group etc/shadow etc/gshadow
ln -s /dev/null etc/systemd/system/console-getty.service
cat /proc/sys/kernel/random/uuid | tr -d - >etc/machine-id

# systemd-nspawn keeps its state in /run, and makes cgroups below its own.
mount -t tmpfs tmpfs /run
umount -R /sys/fs/cgroup
mount -t cgroup2 cgroup2 /sys/fs/cgroup
export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1
exec systemd-nspawn --directory=. --machine=scratch --boot --private-network --register=no --keep-unit \
	--link-journal=no --resolv-conf=off --timezone=off --console=pipe -- --unit=multi-user.target
