// Command lite is Kubernetes for small machines.
package main

import (
	"os"

	"github.com/lite/lite/pkg/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
