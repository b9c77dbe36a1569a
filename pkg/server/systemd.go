package server

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
)

// systemd speaks sd_notify(3) for a Type=notify service. Its zero value says nothing.
type systemd struct {
	socket   string
	watchdog time.Duration // how long systemd waits to be fed; 0 is for ever
}

// takeSystemd hides systemd from upstream, which would report READY=1 as soon
// as the API server listens.
func takeSystemd() systemd {
	s := systemd{socket: os.Getenv("NOTIFY_SOCKET")}
	if pid := os.Getenv("WATCHDOG_PID"); pid == "" || pid == strconv.Itoa(os.Getpid()) {
		microseconds, _ := strconv.ParseInt(os.Getenv("WATCHDOG_USEC"), 10, 64) // unset is 0
		s.watchdog = time.Duration(microseconds) * time.Microsecond
	}
	for _, name := range []string{"NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"} {
		_ = os.Unsetenv(name)
	}
	return s
}

func (s systemd) setStatus(text string) { s.notify(statusField(text)) }
func (s systemd) ready(text string)     { s.notify("READY=1\n" + statusField(text)) }
func (s systemd) stopping(text string)  { s.notify("STOPPING=1\n" + statusField(text)) }
func (s systemd) feedWatchdog()         { s.notify("WATCHDOG=1") }

func (s systemd) extendStart(by time.Duration) {
	s.notify(fmt.Sprint("EXTEND_TIMEOUT_USEC=", by.Microseconds()))
}

// statusField keeps a file's name or an error from becoming a field of its own,
// or from making the message longer than systemd reads.
func statusField(text string) string {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, "\x00", " ")), " ")
	return "STATUS=" + strings.ToValidUTF8(text[:min(len(text), 500)], "")
}

// notify is best effort: systemd's own timeouts cover a lost message.
func (s systemd) notify(message string) {
	if s.socket == "" {
		return
	}
	if conn, err := net.Dial("unixgram", s.socket); err == nil {
		_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
		_, _ = conn.Write([]byte(message))
		_ = conn.Close()
	}
}
