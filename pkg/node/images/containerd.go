package images

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/oci"
)

// Containerd is the Store of container images.
type Containerd struct {
	Runtime runtimeapi.ImageServiceClient
	// Load reads a tar stream into the runtime.
	Load func(ctx context.Context, archive io.Reader) error
}

// Import returns when pods can use the images.
func (c *Containerd) Import(ctx context.Context, file string, contents oci.Contents) error {
	stream, writer := io.Pipe()
	defer func() { _ = stream.Close() }()
	go func() {
		writer.CloseWithError(oci.Read(file, func(archive io.Reader) error { return oci.Rewrite(writer, archive, contents.Entries) }))
	}()
	if err := c.Load(ctx, stream); err != nil {
		return fmt.Errorf("containerd refuses it: %w: check that the disk has room", err)
	}
	return c.await(ctx, contents.Refs...)
}

func (c *Containerd) ensureSandbox(ctx context.Context) error {
	if present, err := c.Has(ctx, SandboxImage); present || err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := writeSandbox(&archive); err != nil {
		return err
	}
	if err := c.Load(ctx, &archive); err != nil {
		return err
	}
	return c.await(ctx, oci.Ref{Name: SandboxImage})
}

// Has reports whether it has them all.
func (c *Containerd) Has(ctx context.Context, names ...string) (bool, error) {
	for _, name := range names {
		status, err := c.Runtime.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: name}})
		if err != nil || status.Image == nil {
			return false, err
		}
	}
	return true, nil
}

// await allows for containerd's CRI side, which learns of an import by an event. Until then, a name may be another image's.
func (c *Containerd) await(ctx context.Context, refs ...oci.Ref) error {
	for _, ref := range refs {
		backoff := wait.Backoff{Duration: 5 * time.Millisecond, Factor: 2, Steps: 12}
		err := wait.ExponentialBackoffWithContext(ctx, backoff, func(ctx context.Context) (bool, error) {
			status, err := c.Runtime.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: ref.Name}})
			return status.GetImage() != nil && (ref.ID == "" || status.Image.Id == ref.ID.String()), err
		})
		if wait.Interrupted(err) {
			return fmt.Errorf("containerd does not offer %s to pods: --log-level=debug shows what it says", ref.Name)
		} else if err != nil {
			return err
		}
	}
	return nil
}
