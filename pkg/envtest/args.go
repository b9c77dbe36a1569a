package envtest

import (
	"fmt"
	"strings"
)

// Flag is one flag of a stand-in.
type Flag struct {
	Name, Value string
	Bare        bool // given with no value, as a boolean may be
}

// ParseFlags takes --name=value, --name value and --name. It passes over the empty arguments that envtest's templates leave.
func ParseFlags(args []string) (flags []Flag, err error) {
	for _, arg := range args {
		switch last := len(flags) - 1; {
		case arg == "":
		case strings.HasPrefix(arg, "-") && arg != "-":
			name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
			flags = append(flags, Flag{Name: name, Value: value, Bare: !hasValue})
		case last >= 0 && flags[last].Bare:
			flags[last].Value, flags[last].Bare = arg, false
		default:
			return nil, fmt.Errorf("%q is not a flag: write --NAME=VALUE", arg)
		}
	}
	return flags, nil
}
