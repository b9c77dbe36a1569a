package wasi

import (
	"bytes"
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func newHost(t *testing.T) *Host {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return &Host{Context: ctx, Life: ctx, Root: t.TempDir(), Transport: NewTransport(nil)}
}

// must takes a function's results, of which the error has to be the zero value.
func must[Value any, Error comparable](value Value, failure Error) Value {
	if failure != *new(Error) {
		panic(failure)
	}
	return value
}

func expect[Value comparable](t *testing.T, what string, got, want Value) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func readAll(s *inputStream) (all []byte, end string) {
	for {
		data, err := s.blockingRead(1000)
		if err.Case != "" {
			return all, err.Case
		}
		all = append(all, data...)
	}
}

// writeAll does not wait for its last write.
func writeAll(s *outputStream, data []byte) {
	for len(data) > 0 {
		poll(s.host, []*pollable{{event: s.event}})
		n := min(int(must(s.checkWrite())), len(data))
		must(0, s.write(data[:n]))
		data = data[n:]
	}
}

var large = bytes.Repeat([]byte("0123456789"), 1<<19)

func loopback(port int) (a socketAddress) {
	a.Case, a.IPv4.Port, a.IPv4.Address = ipv4, uint16(port), [4]uint8{127, 0, 0, 1}
	return a
}

func TestPollReturnsTheFirstAndEndsWithTheInstance(t *testing.T) {
	h := newHost(t)
	if ready := poll(h, []*pollable{timer(time.Hour), timer(time.Millisecond)}); len(ready) != 1 || ready[0] != 1 {
		t.Errorf("got %v", ready)
	}
	ctx, cancel := context.WithCancel(h.Context)
	h.Context = ctx
	time.AfterFunc(time.Millisecond, cancel)
	defer func() { expect(t, "the panic", recover(), any(context.Canceled)) }()
	poll(h, []*pollable{timer(time.Hour)})
}

func TestAPathStaysBelowItsDirectory(t *testing.T) {
	h := newHost(t)
	outside := filepath.Join(t.TempDir(), "secret")
	must(0, os.WriteFile(outside, nil, 0o600))
	up := must(filepath.Rel(h.Root, outside))
	must(0, os.Symlink(up, filepath.Join(h.Root, "link")))
	root := preopens(h)[0].Directory
	for _, name := range []string{up, outside, "link", ".."} {
		_, err := root.openAt(symlinkFollow, name, 0, mayRead)
		expect(t, "opening "+name, err, "not-permitted")
	}
	expect(t, "renaming", root.renameAt(up, root, "here"), "not-permitted")
	expect(t, "linking", root.linkAt(0, up, root, "here"), "not-permitted")
	expect(t, "the link itself", must(root.statAt(0, "link")).Type, "symbolic-link")

	file := must(root.openAt(0, "file", openCreate, mayRead|mayWrite))
	out, in := must(file.writeViaStream(0)), must(file.readViaStream(2))
	file.Drop()
	writeAll(out, large)
	got, end := readAll(in)
	expect(t, "streams that outlive their file", bytes.Equal(got, large[2:]) && end == "closed", true)
}

func TestTCP(t *testing.T) {
	h := newHost(t)
	listener := must(newTCPSocket(h, ipv4))
	expect(t, "listening before binding", listener.startListen(), "invalid-state")
	for _, err := range []netError{listener.startBind(nil, loopback(0)), listener.finishBind(), listener.startListen(), listener.finishListen()} {
		must(0, err)
	}
	_, err := listener.accept()
	expect(t, "accepting early", err, "would-block")
	address := must(listener.address(unix.Getsockname))

	dial := func() (*tcpSocket, connection, netError) {
		client := must(newTCPSocket(h, ipv4))
		must(0, client.startConnect(nil, address))
		h.await(client.event())
		streams, err := client.finishConnect()
		return client, streams, err
	}
	client, streams, err := dial()
	must(0, err)
	h.await(listener.event())
	server := must(listener.accept())
	go func() {
		writeAll(streams.Out, large)
		client.shutdown("send")
	}()
	got, end := readAll(server.In)
	expect(t, "what was written before the shutdown", bytes.Equal(got, large) && end == "closed", true)

	listener.Drop()
	_, _, err = dial()
	expect(t, "a closed port", err, "connection-refused")
}

func TestASocketOutlastsARequestButNotItsInstance(t *testing.T) {
	h := newHost(t)
	request, endRequest := context.WithCancel(h.Context)
	life, endLife := context.WithCancel(h.Life)
	next := h.Context
	h.Context, h.Life = request, life
	s := must(newUDPSocket(h, ipv4))
	must(0, s.startBind(nil, loopback(0)))
	must(0, s.finishBind())
	own, streams := must(s.address(unix.Getsockname)), must(s.stream(nil))
	endRequest()
	h.Context = next
	h.await(timer(10 * time.Millisecond).event())
	must(streams.Out.send([]outgoingDatagram{{[]byte("ping"), &own}}))
	h.await(s.event(unix.POLLIN))
	must(streams.In.receive(1))
	endLife()
	h.await(s.event(unix.POLLIN))
}

func TestUDP(t *testing.T) {
	peer := must(net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer func() { _ = peer.Close() }()
	h, to := newHost(t), loopback(peer.LocalAddr().(*net.UDPAddr).Port)
	s := must(newUDPSocket(h, ipv4))
	must(0, s.startBind(nil, loopback(0)))
	must(0, s.finishBind())
	own := must(s.address(unix.Getsockname))
	must(s.stream(&to))
	streams := must(s.stream(nil))
	expect(t, "the address after it has let go of its peer", must(s.address(unix.Getsockname)), own)
	_, err := streams.Out.send([]outgoingDatagram{{Data: []byte("lost")}})
	expect(t, "sending nowhere", err, "invalid-argument")
	expect(t, "sent", must(streams.Out.send([]outgoingDatagram{{[]byte("ping"), &to}})), 1)
	expect(t, "received early", len(must(streams.In.receive(9))), 0)
	waiting, buffer := s.event(unix.POLLIN), make([]byte, 9)
	n, from, _ := peer.ReadFrom(buffer)
	must(peer.WriteTo(buffer[:n], from))
	h.await(waiting)
	got := must(streams.In.receive(9))[0]
	expect(t, "the echo", string(got.Data) == "ping" && got.From == to, true)
}
