package server

import (
	"net"
	"os"
)

// notifySocket is systemd's socket for a Type=notify service, or empty.
type notifySocket string

// takeNotifySocket hides the socket from upstream, which would report READY=1
// as soon as the API server listens.
func takeNotifySocket() notifySocket {
	socket := os.Getenv("NOTIFY_SOCKET")
	_ = os.Unsetenv("NOTIFY_SOCKET")
	return notifySocket(socket)
}

// notify is best effort: systemd's own timeout covers a lost message.
func (n notifySocket) notify(message string) {
	if n == "" {
		return
	}
	if conn, err := net.Dial("unixgram", string(n)); err == nil {
		_, _ = conn.Write([]byte(message))
		_ = conn.Close()
	}
}
