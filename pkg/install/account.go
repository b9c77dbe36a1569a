package install

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/lite/lite/packaging"
)

const (
	accountName   = "lite"
	firstLoginUID = 1000
)

// account is who the service runs as.
type account struct {
	uid, gid int
	groups   []uint32
}

// nobody stands in for the account until it is made: it owns nothing, and is in no group.
var nobody = account{uid: 65533, gid: 65533}

// root is who a service with the local node runs as.
var root = account{}

func (l Layout) findAccount() (a account, found bool, err error) {
	if l.User {
		return account{uid: os.Geteuid(), gid: os.Getegid()}, true, nil
	}
	entry, err := user.Lookup(accountName)
	if errors.As(err, new(user.UnknownUserError)) {
		return nobody, false, nil
	} else if err != nil {
		return a, false, err
	}
	// The package has parsed these as numbers already.
	a.uid, _ = strconv.Atoi(entry.Uid)
	a.gid, _ = strconv.Atoi(entry.Gid)
	groups, err := entry.GroupIds()
	for _, group := range groups {
		gid, _ := strconv.ParseUint(group, 10, 32)
		a.groups = append(a.groups, uint32(gid))
	}
	return a, true, err
}

func (l Layout) ensureAccount() (account, error) {
	if a, found, err := l.findAccount(); found || err != nil {
		return a, err
	}
	cmd := exec.Command("systemd-sysusers", "-")
	cmd.Stdin = strings.NewReader(packaging.Account)
	if cmd.Err != nil {
		cmd = exec.Command("useradd", "--system", "--user-group", "--home-dir", stateDir, "--shell", "/usr/sbin/nologin", accountName)
	}
	if _, err := output(cmd); err != nil {
		return account{}, fmt.Errorf("cannot make the system user %s: %w: make it yourself", accountName, err)
	}
	a, found, err := l.findAccount()
	if err == nil && !found {
		err = fmt.Errorf("the user %s is not in /etc/passwd: add it there", accountName)
	}
	return a, err
}

// may reports whether the account has each of the rights r, w and x to a path.
// It asks the kernel, so access control lists and the directories above count.
func (a account) may(rights, path string) bool {
	for _, right := range rights {
		cmd := exec.Command("/bin/sh", "-c", `test "$@"`, "sh", "-"+string(right), path)
		if a.uid != os.Geteuid() {
			cmd.SysProcAttr = &syscall.SysProcAttr{
				Credential: &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid), Groups: a.groups},
			}
		}
		if cmd.Run() != nil {
			return false
		}
	}
	return true
}
