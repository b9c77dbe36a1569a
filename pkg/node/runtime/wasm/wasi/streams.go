//go:build linux

package wasi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/lite/lite/pkg/channel"
)

// chunk is the most that one read gives, or one write takes.
const chunk = 64 << 10

type ioError struct{ error }

type streamError struct {
	Case                string
	LastOperationFailed *ioError
}

// report returns a stream's error once. After that, the stream is closed.
func report(err *error) (e streamError) {
	switch *err {
	case nil:
		return e
	case io.EOF:
		return streamError{Case: "closed"}
	}
	e, *err = streamError{"last-operation-failed", &ioError{*err}}, io.EOF
	return e
}

func streamsInterface() Interface {
	type in = *inputStream
	type out = *outputStream
	return merge(methods("input-stream", Interface{
		"read": in.read, "blocking-read": in.blockingRead, "skip": counting(in.read), "blocking-skip": counting(in.blockingRead),
		"subscribe": func(s in) *pollable { return &pollable{event: s.event} },
	}), methods("output-stream", Interface{
		"check-write": out.checkWrite, "write": out.write, "blocking-write-and-flush": out.blockingWrite,
		"flush": out.flush, "blocking-flush": out.blockingFlush, "splice": out.splice, "blocking-splice": out.blockingSplice,
		"write-zeroes":                    func(s out, n uint64) streamError { return s.write(zeroes(n)) },
		"blocking-write-zeroes-and-flush": func(s out, n uint64) streamError { return s.blockingWrite(zeroes(n)) },
		"subscribe":                       func(s out) *pollable { return &pollable{event: s.event} },
	}))
}

func counting(read func(*inputStream, uint64) ([]byte, streamError)) func(*inputStream, uint64) (uint64, streamError) {
	return func(s *inputStream, n uint64) (uint64, streamError) {
		data, err := read(s, n)
		return uint64(len(data)), err
	}
}

func zeroes(n uint64) []byte {
	if n > chunk {
		panic(fmt.Errorf("a write may have %d bytes", chunk))
	}
	return make([]byte, n)
}

// inputStream reads ahead by one chunk, and only once it is asked.
type inputStream struct {
	host *Host
	from io.Reader
	// direct is set if from never waits. Such a stream reads no more than it is asked for.
	direct  bool
	release func()

	buffer, unread []byte
	err            error
	reading        *future[int]
}

func (s *inputStream) event() <-chan struct{} {
	if s.reading != nil && channel.IsClosed(s.reading.done) {
		s.unread, s.err, s.reading = s.buffer[:s.reading.value], s.reading.err, nil
	}
	if s.reading == nil && !s.direct && len(s.unread) == 0 && s.err == nil {
		if s.buffer == nil {
			s.buffer = make([]byte, chunk/4)
		}
		s.reading = begin(func() (int, error) { return io.ReadAtLeast(s.from, s.buffer, 1) })
	}
	return s.reading.event()
}

// read returns what is valid until the stream's next call.
func (s *inputStream) read(n uint64) ([]byte, streamError) {
	if s.direct && s.err == nil && n > 0 {
		s.unread = make([]byte, min(n, chunk))
		got, err := s.from.Read(s.unread)
		s.unread, s.err = s.unread[:got], err
	}
	if s.event(); len(s.unread) == 0 {
		return nil, report(&s.err)
	}
	data := s.unread[:min(n, uint64(len(s.unread)))]
	s.unread = s.unread[len(data):]
	return data, streamError{}
}

func (s *inputStream) blockingRead(n uint64) ([]byte, streamError) {
	s.host.await(s.event())
	return s.read(n)
}

// Drop is part of Dropper.
func (s *inputStream) Drop() {
	if s.release != nil {
		s.release()
	}
}

// outputStream has one write under way at most, and no buffer of its own.
type outputStream struct {
	host *Host
	to   io.Writer
	// direct is set if the instance may as well wait for each write.
	direct  bool
	release func()

	err     error
	writing *future[int]
	// accepted counts the bytes of all writes, finished or not.
	accepted int64
}

func (h *Host) directOutput(to io.Writer, release func()) *outputStream {
	return &outputStream{host: h, to: to, direct: true, release: release}
}

func (s *outputStream) event() <-chan struct{} {
	if s.writing != nil && channel.IsClosed(s.writing.done) {
		s.err, s.writing = asClosed(s.writing.err), nil
	}
	return s.writing.event()
}

// asClosed tells a reader that has gone from a failure.
func asClosed(err error) error {
	if errors.Is(err, io.ErrClosedPipe) || errors.Is(err, syscall.EPIPE) {
		return io.EOF
	}
	return err
}

func (s *outputStream) checkWrite() (uint64, streamError) {
	if s.event(); s.writing != nil {
		return 0, streamError{}
	}
	return chunk, report(&s.err)
}

func (s *outputStream) write(data []byte) streamError {
	if s.direct {
		return s.blockingWrite(data)
	}
	err := s.blockingFlush()
	if err.Case == "" && len(data) > 0 {
		s.accepted += int64(len(data))
		s.writing = begin(func() (int, error) { return s.to.Write(data) })
	}
	return err
}

// blockingWrite relies on each writer to fail when the instance's context ends.
func (s *outputStream) blockingWrite(data []byte) streamError {
	if err := s.blockingFlush(); err.Case != "" || len(data) == 0 {
		return err
	}
	s.accepted += int64(len(data))
	_, err := s.to.Write(data)
	s.err = asClosed(err)
	return report(&s.err)
}

func (s *outputStream) flush() streamError {
	s.event()
	return report(&s.err)
}

func (s *outputStream) blockingFlush() streamError {
	s.host.await(s.event())
	return s.flush()
}

func (s *outputStream) splice(from *inputStream, n uint64) (uint64, streamError) {
	room, err := s.checkWrite()
	if err.Case != "" || room == 0 {
		return 0, err
	}
	data, err := from.read(min(n, room))
	if err.Case != "" {
		return 0, err
	}
	return uint64(len(data)), s.write(bytes.Clone(data))
}

func (s *outputStream) blockingSplice(from *inputStream, n uint64) (uint64, streamError) {
	s.host.await(s.event())
	s.host.await(from.event())
	return s.splice(from, n)
}

// afterWriting calls then once no write is under way, and does not wait for that.
func (s *outputStream) afterWriting(then func()) {
	if s == nil || channel.IsClosed(s.event()) {
		then()
		return
	}
	written := s.event()
	go func() {
		<-written
		then()
	}()
}

// Drop is part of Dropper. A write that is under way goes on.
func (s *outputStream) Drop() {
	if s.release != nil {
		s.release()
	}
}
