//go:build components

package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/lite/lite/test/harness"
	"github.com/lite/lite/test/node/box"
)

// TestOthersComponents drops each file in a folder as a pod, which has to succeed or to answer a request for /.
func TestOthersComponents(t *testing.T) {
	files := h.Must(filepath.Glob(filepath.Join(os.Getenv("COMPONENTS"), "*.wasm")))
	if len(files) == 0 {
		t.Fatal("COMPONENTS is no folder with .wasm files")
	}
	if !alone(t) {
		return
	}
	box.Start(t)
	for i, file := range files {
		name := fmt.Sprint("component", i)
		box.Sh(t, fmt.Sprintf("cp %q %s/%s.wasm", file, box.Data.Images(), name))
		h.WriteFile(t, filepath.Join(box.Data.Manifests(), name+".yaml"), componentPod(name, name, "", "", ""))
		t.Log(filepath.Base(file), box.Await(t, strings.ReplaceAll(`kubectl get pod NAME | grep -q Completed && kubectl logs NAME ||
			busybox timeout 9 busybox wget -SO- "$(kubectl get pod NAME -o jsonpath={.status.podIP}):8080" 2>&1`, "NAME", name)))
	}
}
