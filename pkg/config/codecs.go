package config

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// A parse error completes a sentence that starts with the quoted text.

func same(s string) string { return s }

var text = codec[string]{parse: func(s, _ string) (string, error) { return s, nil }, format: same}

func pathOf[T ~string]() codec[T] {
	return codec[T]{
		parse: func(s, base string) (T, error) {
			path, err := absolute(s, base)
			return T(path), err
		},
		format: func(path T) string { return string(path) },
	}
}

func absolute(path, base string) (string, error) {
	if path == "" {
		return "", errors.New("is empty: give a path")
	}
	// No shell expands a tilde in a file or after --flag=.
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("starts with ~, but %w", err)
		}
		return filepath.Join(home, rest), nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	return filepath.Abs(path)
}

var boolean = codec[bool]{
	parse: func(s, _ string) (bool, error) {
		switch strings.ToLower(s) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return false, errors.New("is neither true nor false")
	},
	format: strconv.FormatBool, bare: true,
}

func integer(lowest, highest int) codec[int] {
	return codec[int]{
		parse: func(s, _ string) (int, error) {
			n, err := strconv.Atoi(s)
			if err != nil || n < lowest || n > highest {
				return 0, fmt.Errorf("is not a whole number from %d to %d", lowest, highest)
			}
			return n, nil
		},
		format: strconv.Itoa, bare: true,
	}
}

var limit = codec[int]{
	parse: func(s, _ string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < -1 || n == 0 || n > 1_000_000 {
			return 0, errors.New("is not a whole number from 1 to 1000000, or -1 for no limit")
		}
		return n, nil
	},
	format: strconv.Itoa, bare: true,
}

func oneOf[T ~string](choices ...T) codec[T] {
	return codec[T]{
		parse: func(s, _ string) (T, error) {
			if slices.Contains(choices, T(s)) {
				return T(s), nil
			}
			names := make([]string, len(choices))
			for i, choice := range choices {
				names[i] = string(choice)
			}
			return "", fmt.Errorf("is not one of %s", strings.Join(names, ", "))
		},
		format: func(choice T) string { return string(choice) },
	}
}

var logLevel = codec[slog.Level]{
	parse: func(s, _ string) (level slog.Level, err error) {
		s, err = oneOf("debug", "info", "warn", "error").parse(strings.ToLower(s), "")
		if err == nil {
			err = level.UnmarshalText([]byte(s))
		}
		return level, err
	},
	format: func(level slog.Level) string { return strings.ToLower(level.String()) },
}

var fileMode = codec[fs.FileMode]{
	parse: func(s, _ string) (fs.FileMode, error) {
		mode, err := strconv.ParseUint(strings.TrimPrefix(s, "0o"), 8, 9)
		if err != nil || mode&0o400 == 0 {
			return 0, errors.New("is not an octal mode that the owner can read, such as 0600 or 0640")
		}
		return fs.FileMode(mode), nil
	},
	format: func(mode fs.FileMode) string { return fmt.Sprintf("%04o", uint32(mode)) },
}

var address = codec[netip.Addr]{
	parse: func(s, _ string) (netip.Addr, error) {
		if s == "" {
			return netip.Addr{}, nil
		}
		addr, err := netip.ParseAddr(s)
		if err != nil || addr.Zone() != "" {
			return netip.Addr{}, errors.New("is not an IP address such as 192.168.1.10 or ::1")
		}
		return addr.Unmap(), nil
	},
	format: func(addr netip.Addr) string {
		if !addr.IsValid() {
			return ""
		}
		return addr.String()
	},
}

var cidr = codec[netip.Prefix]{
	parse: func(s, _ string) (netip.Prefix, error) {
		prefix, err := netip.ParsePrefix(s)
		if err != nil || prefix.Addr().Is4In6() {
			return prefix, errors.New("is not a CIDR such as 10.43.0.0/16")
		}
		if prefix != prefix.Masked() {
			return prefix, fmt.Errorf("has host bits set: write %s", prefix.Masked())
		}
		return prefix, nil
	},
	format: netip.Prefix.String,
}

// JoinCIDRs writes ranges as upstream's flags take them.
func JoinCIDRs(prefixes []netip.Prefix) string {
	texts := make([]string, len(prefixes))
	for i, prefix := range prefixes {
		texts[i] = prefix.String()
	}
	return strings.Join(texts, ",")
}

var domain = codec[string]{
	parse: func(s, _ string) (string, error) {
		s = strings.ToLower(strings.TrimSuffix(s, "."))
		if len(validation.IsDNS1123Subdomain(s)) > 0 {
			return "", errors.New("is not a DNS name such as cluster.local")
		}
		return s, nil
	},
	format: same,
}

var hostName = codec[string]{
	parse: func(s, _ string) (string, error) {
		if addr, err := address.parse(s, ""); err == nil {
			return addr.String(), nil
		}
		if _, err := domain.parse(strings.TrimPrefix(s, "*."), ""); err != nil {
			return "", errors.New("is neither a host name nor an IP address: leave out any scheme and port")
		}
		return strings.ToLower(strings.TrimSuffix(s, ".")), nil
	},
	format: same,
}
