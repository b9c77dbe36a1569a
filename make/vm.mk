SUITE ?= trixie
# The last release, which a device upgrades from.
RELEASED := 9a9451f
VM := bin/vm-$(SUITE)

.PHONY: test-vm test-last-release
test-vm: test-setup build $(VM)/root.img bin/lite-$(RELEASED) ## the node on an emulated 512 MB device with systemd and cgroup v2; needs root
	CI=true LITE_BINARY='$(CURDIR)/bin/lite' go test -C test/vm -count=1 -vet=off -timeout 60m -v -run '$(ONLY)' \
		-machine '$(CURDIR)/$(VM)' -released '$(CURDIR)/bin/lite-$(RELEASED)'

test-last-release: test-setup build bin/lite-$(RELEASED) ## upgrades that release's server and agent, and follows its manual; needs root
	CI=true LITE_BINARY='$(CURDIR)/bin/lite' go test -count=1 -vet=off -v -tags released ./test/node -run LastRelease \
		-released '$(CURDIR)/bin/lite-$(RELEASED)'

bin/lite-$(RELEASED):
	rm -rf $@.src && mkdir -p $@.src && git archive $(RELEASED) | tar -x -C $@.src
	env -u GOFLAGS $(MAKE) -C $@.src build VERSION=$(RELEASED)
	mv $@.src/bin/lite $@ && rm -rf $@.src

$(VM)/root.img: test/vm/device.service
	rm -rf $(VM) && mkdir -p $(VM)
	mmdebstrap --variant=apt --include=systemd-sysv,udev,dbus,linux-image-cloud-amd64,containerd,runc,nftables,iproute2,procps,busybox-static \
		--customize-hook='upload $< /etc/systemd/system/device.service' --customize-hook='chroot "$$1" systemctl enable device' $(SUITE) $(VM)/root
	cp -L $(VM)/root/vmlinuz $(VM)/root/initrd.img $(VM)
	mkfs.ext4 -q -d $(VM)/root $@ 4G
	rm -rf $(VM)/root
