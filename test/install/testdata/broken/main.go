// This is a lite that passes the checks of an upgrade, and whose server hangs if /run/hang exists, or else exits.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

func main() {
	switch os.Args[1] {
	case "version":
		fmt.Printf(`{"version": "v999.0.0", "kubernetesVersion": %q}`, kubernetes)
	case "install":
		if exec.Command("systemctl", "restart", "lite").Run() != nil {
			os.Exit(1)
		}
	case "server":
		if _, err := os.Stat("/run/hang"); err == nil {
			time.Sleep(time.Hour)
		}
		os.Exit(1)
	}
}

// kubernetes is set by the test.
var kubernetes string
