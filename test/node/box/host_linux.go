package box

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lite/lite/pkg/shell"
	h "github.com/lite/lite/test/harness"
)

// Gateway is the box's own address on the network of its hosts.
const Gateway = "198.51.100.1"

// Host is a further machine inside a box, which is then their switch. lite and kubectl are on its PATH.
type Host struct {
	Name, Address string
	// Data is its data directory as the box sees it.
	Data  string
	enter []string

	disk    string
	memory  int64
	machine *h.Server
}

// MakeSwitch gives the box its Gateway, unless it has that.
func MakeSwitch(t testing.TB) {
	t.Helper()
	Sh(t, "test -e /sys/class/net/lan || { ip link add lan address 02:00:00:00:00:01 up type bridge; "+
		"ip address add "+Gateway+"/24 dev lan; }")
}

// NewHost boots one, whose address ends in number.
func NewHost(t testing.TB, name string, number int) *Host {
	t.Helper()
	mustBeInside(t)
	return NewHostOn(t, name, number, t.TempDir(), 0)
}

// NewHostOn is NewHost with a given disk, and with so many bytes of memory unless that is 0.
func NewHostOn(t testing.TB, name string, number int, disk string, memory int64) *Host {
	t.Helper()
	host := &Host{
		Name: name, Address: fmt.Sprint("198.51.100.", number), Data: filepath.Join(disk, "lib", "lite"), disk: disk, memory: memory,
	}
	host.Boot(t)
	return host
}

// Halt ends all of its processes at once.
func (m *Host) Halt(t testing.TB) {
	t.Helper()
	Sh(t, "ip link delete "+m.Name)
	first := Sh(t, fmt.Sprint("pgrep -P ", m.machine.Cmd.Process.Pid))
	Sh(t, "kill -9 "+first)
	// It is the last of its namespace to go.
	Await(t, "test ! -e /proc/"+first)
}

// Boot comes after Halt.
func (m *Host) Boot(t testing.TB) {
	t.Helper()
	name, cgroups := m.Name, newCgroups(t)
	for _, cgroup := range cgroups {
		for _, file := range []string{cgroup + "/memory.limit_in_bytes", cgroup + "/memory.max"} {
			if _, err := os.Stat(file); err == nil && m.memory > 0 {
				h.WriteFile(t, file, fmt.Sprint(m.memory))
			}
		}
	}
	m.machine = h.Launch(t, "", bootCommand(cgroups, m.disk, []string{"sh", "-c", "echo booted; exec sleep infinity"}))
	h.Eventually(t, name+" to boot", m.machine.LogHas("booted"))
	first := Sh(t, fmt.Sprint("pgrep -P ", m.machine.Cmd.Process.Pid))
	m.enter = []string{
		"sh", "-ec", joinScript(cgroups), "sh", "nsenter", "--all", "--target", first, "env", "PATH=/run/bin:" + os.Getenv("PATH"),
	}
	MakeSwitch(t)
	Sh(t, fmt.Sprintf("ip link add %s up master lan type veth peer name eth0 netns %s", name, first))
	Sh(t, m.On(fmt.Sprintf(`hostname %s; ip address add %s/24 dev eth0; ip link set eth0 up; ip route add default via %s
		mkdir /run/bin; ln -s %q /run/bin/lite; ln -s lite /run/bin/kubectl`, name, m.Address, Gateway, h.Binary(t))))
}

// On turns a script into one, for Sh, Try or Await, that runs it on the host.
func (m *Host) On(script string) string {
	words := slices.Concat(m.enter, []string{"sh", "-ec", script})
	for i := range words {
		words[i] = shell.Quote(words[i])
	}
	return strings.Join(words, " ")
}

// Start runs lite there, and waits until it is ready.
func (m *Host) Start(t testing.TB, args ...string) *h.Server {
	t.Helper()
	s := m.Launch(t, append([]string{"lite"}, args...)...)
	h.Eventually(t, "lite on "+m.Name, s.LogHas(" took="))
	return s
}

// Launch starts a program there.
func (m *Host) Launch(t testing.TB, program ...string) *h.Server {
	t.Helper()
	cmd := exec.Command(m.enter[0], slices.Concat(m.enter[1:], program)...)
	cmd.WaitDelay = time.Millisecond // killing nsenter leaves the program, which ends with the host
	return h.Launch(t, "", cmd)
}

// Kill ends the host's lite as a crash would.
func (m *Host) Kill(t testing.TB) {
	t.Helper()
	Sh(t, m.On("pkill -9 -x lite"))
	Await(t, m.On("! pgrep -x lite"))
}

// Plug connects the host to the switch, or cuts it off without its noticing.
func (m *Host) Plug(t testing.TB, in bool) {
	t.Helper()
	Sh(t, "ip link set "+m.Name+map[bool]string{true: " master lan", false: " nomaster"}[in])
}
