package datadir

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// Owner is the user whose files a data directory holds.
type Owner struct{ UID, GID int }

// OtherOwner returns the directory's owner if root is calling and it is someone
// else. That user's server could not read what root wrote there, and root must
// not follow the links that this user leaves.
func (d Dir) OtherOwner() (Owner, bool) {
	if os.Geteuid() != 0 {
		return Owner{}, false
	}
	// A server that has run as root in someone's directory goes on doing so.
	info, err := os.Lstat(d.PKI())
	// Only root's own link is believed: another user's could lead to any directory of root's.
	if err == nil && ownerOf(info).UID == 0 {
		info, err = os.Stat(d.PKI())
	}
	if err != nil {
		info, err = os.Stat(string(d))
		if err != nil {
			return Owner{}, false
		}
	}
	return ownerOf(info), ownerOf(info).UID != 0
}

// IsRoots reports whether the directory itself belongs to root, whoever has its keys. A link does not count.
func (d Dir) IsRoots() bool {
	info, err := os.Lstat(string(d))
	return err == nil && info.IsDir() && ownerOf(info).UID == 0
}

func ownerOf(info os.FileInfo) Owner {
	stat := info.Sys().(*syscall.Stat_t)
	return Owner{int(stat.Uid), int(stat.Gid)}
}

// Become makes the process the owner's for good.
func (o Owner) Become() error {
	return o.explain(errors.Join(syscall.Setgroups(o.groups()), syscall.Setgid(o.GID), syscall.Setuid(o.UID)))
}

// AsOwner runs work as the directory's owner, and then is root again. That
// holds for every goroutine meanwhile. Files that are open stay usable.
func (d Dir) AsOwner(work func() error) error {
	o, other := d.OtherOwner()
	if !other {
		return work()
	}
	groups, err := syscall.Getgroups()
	if err != nil {
		return err
	}
	gid := os.Getegid()
	if err = o.explain(errors.Join(syscall.Setgroups(o.groups()), syscall.Setegid(o.GID), syscall.Seteuid(o.UID))); err == nil {
		err = work()
	}
	return errors.Join(err, syscall.Seteuid(0), syscall.Setegid(gid), syscall.Setgroups(groups))
}

func (o Owner) groups() []int {
	groups := []int{o.GID}
	if account, err := user.LookupId(strconv.Itoa(o.UID)); err == nil {
		ids, _ := account.GroupIds() // a user need not be in any
		for _, id := range ids {
			if gid, err := strconv.Atoi(id); err == nil {
				groups = append(groups, gid)
			}
		}
	}
	return groups
}

func (o Owner) explain(err error) error {
	if err != nil {
		return fmt.Errorf("cannot act as user %d, who owns the data directory: %w: run lite as that user", o.UID, err)
	}
	return nil
}
