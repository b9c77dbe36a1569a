// Command lite is Kubernetes for small machines.
package main

import (
	"os"

	_ "github.com/lite/lite/cmd/lite/standins" // acts as it initialises
	"github.com/lite/lite/pkg/cli"
)

func main() { os.Exit(cli.Main(os.Args)) }
