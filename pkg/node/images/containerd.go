package images

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Containerd is the Store of container images.
type Containerd struct {
	Runtime runtimeapi.ImageServiceClient
	// Load reads a tar stream into the runtime. base names the images that have only a tag.
	Load func(ctx context.Context, archive io.Reader, base string) error
}

// Import returns when pods can use the images.
func (c *Containerd) Import(ctx context.Context, file string, contents Contents) error {
	if err := Read(file, func(stream io.Reader) error { return c.Load(ctx, stream, contents.base) }); err != nil {
		return fmt.Errorf("containerd refuses it: %w: check that it is for this machine's architecture, and that the disk has room", err)
	}
	return c.await(ctx, contents.Names...)
}

func (c *Containerd) ensureSandbox(ctx context.Context) error {
	if present, err := c.Has(ctx, SandboxImage); present || err != nil {
		return err
	}
	image, err := sandbox()
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := Write(&archive, image); err != nil {
		return err
	}
	if err := c.Load(ctx, &archive, ""); err != nil {
		return err
	}
	return c.await(ctx, SandboxImage)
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

// await allows for containerd's CRI side, which learns of an import by an event.
func (c *Containerd) await(ctx context.Context, names ...string) error {
	for pause := 5 * time.Millisecond; pause < 10*time.Second; pause *= 2 {
		if present, err := c.Has(ctx, names...); present || err != nil {
			return err
		}
		time.Sleep(pause)
	}
	return fmt.Errorf("containerd does not offer %v to pods: check that they are for this machine's architecture, and named with their registry", names)
}
