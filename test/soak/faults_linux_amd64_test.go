package soak

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lite/lite/pkg/status"
	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/harness/wallclock"
	"github.com/lite/lite/test/node/box"
)

// fault returns once its cause is over.
type fault struct {
	name   string
	strike func(*site)
}

var restarts = []fault{
	{"a power cut", (*site).cutPower},
	{"a restore", (*site).restore},
	{"an upgrade", (*site).upgrade},
}

// mishaps are the faults that the same lite process must outlive.
var mishaps = []fault{
	{"a lost link", (*site).loseLink},
	{"a jump of the clock", (*site).jumpClock},
	{"a full disk", (*site).fillDisk},
	{"a bundle that crashes", (*site).pushCrashing},
	{"a bundle that was tampered with", (*site).tamper},
	{"a deleted claim", deletes("-n shop pvc,pod --all")},
	{"a deleted namespace", deletes("namespace shop")},
	{"a deleted application", deletes("deployment,service,ingress web")},
	{"a deleted manifest", (*site).loseManifest},
}

// pause lasts for a time between the two.
func (s *site) pause(shortest, longest time.Duration) {
	time.Sleep(shortest + time.Duration(s.random.Int64N(int64(longest-shortest))))
}

// cutPower has the file system drop all that it has not written, as the kernel does for its own tests of crashes.
func (s *site) cutPower() {
	const shutDown, withoutFlushing = 0x8004587d, 2
	s.pause(0, 3*time.Second)
	// No program may see the disk fail, which one with no power would not.
	s.on("kill -STOP $(pgrep -v -x 'sh|sleep|pgrep')")
	disk := h.Must(os.Open(s.disk))
	if err := errors.Join(unix.IoctlSetPointerInt(int(disk.Fd()), shutDown, withoutFlushing), disk.Close()); err != nil {
		s.Fatal(err)
	}
	s.host.Halt(s)
	box.Await(s, "umount "+s.disk)
	box.Await(s, "test -z \"$(losetup -j "+s.card+")\"")
	s.mount()
	s.host.Boot(s)
	s.start()
}

func (s *site) loseLink() {
	s.client.setCutOff(true)
	s.on("ip address flush dev eth0")
	s.pause(10*time.Second, 30*time.Second)
	s.on(fmt.Sprintf("ip address add %s/24 dev eth0; ip route add default via %s", s.host.Address, box.Gateway))
	s.client.setCutOff(false)
}

// jumpClock moves that of lite and containerd, which date all that the kubelet compares.
func (s *site) jumpClock() {
	now := time.Now().Add([]time.Duration{-10 * time.Hour, 10 * time.Hour, 400 * 24 * time.Hour}[s.random.IntN(3)])
	s.Log("  to", now.Format(time.DateTime))
	var clocks []wallclock.Clock
	for pid := range strings.FieldsSeq(box.Sh(s, "pgrep -f '^[^ ]*/lite server|^containerd '")) {
		clocks = append(clocks, wallclock.Take(s, h.Must(strconv.Atoi(pid))))
	}
	for _, to := range []time.Time{now, time.Now()} {
		for _, clock := range clocks {
			clock.Set(to)
		}
		s.pause(10*time.Second, 15*time.Second)
	}
}

func (s *site) fillDisk() {
	filler := s.disk + "/filler"
	box.Sh(s, fmt.Sprintf("fallocate -l $(($(df --output=avail %s | tail -n 1) - 4096))K %s; ! cat /dev/zero >>%[2]s", s.disk, filler))
	s.pause(10*time.Second, 40*time.Second)
	box.Sh(s, "rm "+filler)
}

func (s *site) pushCrashing() {
	s.push("broken")
	s.untilSource(status.SourceRolledBack)
	s.push("web")
}

func (s *site) tamper() {
	box.Sh(s, "echo more >>"+s.published)
	s.untilSource(status.SourceRefused)
	s.push("web")
}

func deletes(what string) func(*site) {
	return func(s *site) { s.on("kubectl delete --wait=false " + what) }
}

func (s *site) loseManifest() {
	box.Sh(s, "rm "+s.host.Data+"/manifests/db.yaml")
	s.pause(20*time.Second, 50*time.Second)
	s.copyManifest()
}

func (s *site) restore() {
	giveUp := s.client.mark()
	s.on("lite backup create --volumes -o /var/log/site.tar.gz")
	s.pause(5*time.Second, 20*time.Second)
	s.stop()
	s.on("lite restore /var/log/site.tar.gz; rm -r /var/log/site.tar.gz /var/lib/lite/replaced /var/lib/lite/storage/.replaced")
	giveUp()
	s.start()
}

// upgrade has the new binary find another version's data. The guard needs systemd, and is in test/install and test/vm.
func (s *site) upgrade() {
	s.stop()
	s.on(`sed -i 's/"version":"[^"]*"/"version":"earlier"/' /var/lib/lite/last-run.json`)
	s.binaries[0], s.binaries[1] = s.binaries[1], s.binaries[0]
	s.start()
}
