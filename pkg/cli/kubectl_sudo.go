//go:build !core

package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/datadir"
)

// kubeconfigFor returns the file that kubectl and its plugins are to load, and why it will not do, if so.
// Root never loads one that another user can rewrite, as it may name programs to run and files to send.
func kubeconfigFor(dir datadir.Dir, args []string) (string, error) {
	path := dir.Kubeconfig()
	if os.Geteuid() != 0 || onlyRootCanChange(string(dir)) && onlyRootCanChange(path) {
		_, err := os.Stat(path)
		// kubectl would give up on the file, with no remedy, and also in commands that need no server.
		if os.IsPermission(err) && kubectlVerb(args) != "config" {
			return os.DevNull, suggestSudo(err)
		}
		return path, err
	}
	// `kubectl config` edits the file itself, and only Linux can name an open file that has no name.
	if owner, other := dir.OtherOwner(); other && (kubectlVerb(args) == "config" || runtime.GOOS != "linux") {
		if err := errors.Join(owner.Become(), os.Setenv("KUBERC", "off")); err != nil {
			return os.DevNull, err
		}
		return kubeconfigFor(dir, args)
	}
	copied, err := safeCopy(dir)
	if err != nil {
		return os.DevNull, err
	}
	return copied, nil
}

// kubectlVerb is the first argument that is neither a flag nor a flag's value.
func kubectlVerb(args []string) string {
	flags := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	// An unknown flag is taken to have a value, so only the switches need naming.
	flags.ParseErrorsAllowlist.UnknownFlags = true
	for _, name := range []string{"disable-compression", "insecure-skip-tls-verify", "match-server-version", "warnings-as-errors"} {
		flags.Bool(name, false, "")
	}
	_ = flags.Parse(args) // kubectl reports what is wrong
	return flags.Arg(0)
}

// onlyRootCanChange is also true of a path that does not exist, and false of another user's link.
func onlyRootCanChange(path string) bool {
	for _, stat := range []func(string) (os.FileInfo, error){os.Lstat, os.Stat} {
		info, err := stat(path)
		if err == nil && (info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&os.ModeSymlink == 0 && info.Mode()&0o022 != 0) {
			return false
		}
	}
	return true
}

// safeCopy lasts as long as the process does, also when a plugin takes that over. It needs no room on a disk.
func safeCopy(dir datadir.Dir) (string, error) {
	config, err := admin.Kubeconfig(dir)
	if err != nil {
		return "", err
	}
	text, err := clientcmd.Write(*config)
	if err != nil {
		return "", err
	}
	descriptor, err := memoryFile()
	if err != nil {
		return "", fmt.Errorf("copying the kubeconfig: %w", err)
	}
	path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), descriptor)
	return path, os.WriteFile(path, text, 0o600)
}
