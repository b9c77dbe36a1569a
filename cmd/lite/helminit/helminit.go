// Package helminit spares every process but Helm's own the costliest of what Helm's dependencies do as they initialise: compiling
// schemas and regular expressions, and building a scheme. Go initialises this package before them because it needs only os.
package helminit

import (
	"os"
	_ "unsafe" // for go:linkname
)

// task is the start of runtime.initTask, which the compiler writes for each package.
type task struct{ state uint32 }

// done is the state of a package that has been initialised.
const done = 2

//go:linkname schemas github.com/santhosh-tekuri/jsonschema/v6..inittask
var schemas task

//go:linkname validators github.com/asaskevich/govalidator..inittask
var validators task

//go:linkname schemes sigs.k8s.io/controller-runtime/pkg/client/apiutil..inittask
var schemes task

func init() {
	// This is job.Program, whose package would be initialised too late.
	if os.Args[0] != "lite-helm" {
		schemas.state, validators.state, schemes.state = done, done, done
	}
}
