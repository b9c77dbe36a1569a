//go:build linux

package wasi

import (
	cryptorand "crypto/rand"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// Exit is how an instance ends that has asked to.
type Exit uint8

func (e Exit) Error() string { return fmt.Sprint("the component has exited with code ", uint8(e)) }

func exitInterface() Interface {
	return Interface{
		"exit": func(status Result[Unit, Failed]) {
			if status.Error {
				panic(Exit(1))
			}
			panic(Exit(0))
		},
		"exit-with-code": func(code uint8) { panic(Exit(code)) },
	}
}

func environmentInterface() Interface {
	return Interface{
		"get-arguments": func(h *Host) []string { return h.Args }, "get-environment": (*Host).variables,
		"initial-cwd": func(h *Host) *string { return h.variable("PWD") },
	}
}

// variables has the last value of each.
func (h *Host) variables() (all [][2]string) {
	for _, pair := range h.Env {
		name, value, _ := strings.Cut(strings.ToValidUTF8(pair, "\uFFFD"), "=")
		all = append(slices.DeleteFunc(all, func(v [2]string) bool { return v[0] == name }), [2]string{name, value})
	}
	return all
}

func (h *Host) variable(name string) *string {
	for _, v := range h.variables() {
		if v[0] == name {
			return &v[1]
		}
	}
	return nil
}

func configInterface() Interface {
	return Interface{
		"get":     func(h *Host, key string) (*string, string) { return h.variable(key), "" },
		"get-all": func(h *Host) ([][2]string, string) { return h.variables(), "" },
	}
}

func stdin(h *Host) *inputStream { return &inputStream{host: h, err: io.EOF} }

func noTerminal() *Unit { return nil }

const maxRandomBytes = 16 << 20

func randomBytes(n uint64) []byte {
	if n > maxRandomBytes {
		panic(fmt.Errorf("it asks for over %d random bytes at once", maxRandomBytes))
	}
	data := make([]byte, n)
	_, _ = cryptorand.Read(data) // it never fails
	return data
}

func randomNumber() uint64 { return binary.NativeEndian.Uint64(randomBytes(8)) }

type datetime struct {
	Seconds     uint64
	Nanoseconds uint32
}

func wallInterface() Interface {
	return Interface{
		"now": func() datetime {
			now := time.Now()
			return datetime{uint64(now.Unix()), uint32(now.Nanosecond())}
		},
		"resolution": func() datetime { return datetime{Nanoseconds: 1} },
	}
}

func monotonicInterface() Interface {
	began := time.Now()
	now := func() uint64 { return uint64(time.Since(began)) + 1 } // Go takes zero for a broken clock
	return Interface{
		"now": now, "resolution": func() uint64 { return 1 },
		"subscribe-duration": func(ns uint64) *pollable { return timer(duration(ns)) },
		"subscribe-instant":  func(when uint64) *pollable { return timer(duration(when) - duration(now())) },
	}
}

func duration(ns uint64) time.Duration { return time.Duration(min(ns, math.MaxInt64)) }
