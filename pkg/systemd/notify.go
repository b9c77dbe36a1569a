// Package systemd tells systemd how a Type=notify service is.
package systemd

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// Notifier speaks sd_notify(3). Its zero value says nothing.
type Notifier struct {
	socket string
	// Watchdog is how long systemd waits to be fed; 0 is for ever.
	Watchdog time.Duration
}

// Take hides systemd from upstream, which would report READY=1 as soon as the API server listens.
// That hides it from go-systemd's SdNotify too, which is what upstream calls.
func Take() Notifier {
	n := Notifier{socket: os.Getenv("NOTIFY_SOCKET")}
	n.Watchdog, _ = daemon.SdWatchdogEnabled(true) // one that cannot be read is off
	_ = os.Unsetenv("NOTIFY_SOCKET")
	return n
}

// Listens reports whether systemd does.
func (n Notifier) Listens() bool { return n.socket != "" }

// SetStatus sets the line that `systemctl status` shows.
func (n Notifier) SetStatus(text string) { n.notify(statusField(text)) }

// Ready ends the start, and sets the status.
func (n Notifier) Ready(text string) { n.notify(daemon.SdNotifyReady + "\n" + statusField(text)) }

// Stopping sets the last status.
func (n Notifier) Stopping(text string) { n.notify(daemon.SdNotifyStopping + "\n" + statusField(text)) }

// FeedWatchdog says that the service does not hang.
func (n Notifier) FeedWatchdog() { n.notify(daemon.SdNotifyWatchdog) }

// Extend asks for more time to start or to stop in, counted from now.
func (n Notifier) Extend(by time.Duration) {
	n.notify(fmt.Sprint("EXTEND_TIMEOUT_USEC=", by.Microseconds()))
}

// statusField keeps a file's name or an error from becoming a field of its own,
// or from making the message longer than systemd reads.
func statusField(text string) string {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, "\x00", " ")), " ")
	return "STATUS=" + strings.ToValidUTF8(text[:min(len(text), 500)], "")
}

// notify is best effort: systemd's own timeouts cover a lost message.
func (n Notifier) notify(message string) {
	if n.socket == "" {
		return
	}
	if conn, err := net.Dial("unixgram", n.socket); err == nil {
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		_, _ = conn.Write([]byte(message))
		_ = conn.Close()
	}
}

// ShuttingDown reports whether the machine is on its way to a power-off or a reboot.
func ShuttingDown() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	state, _ := exec.CommandContext(ctx, "systemctl", "is-system-running").Output() // it fails for all states but one
	return strings.TrimSpace(string(state)) == "stopping"
}
