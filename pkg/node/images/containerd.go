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
	// Load reads a tar stream into the runtime.
	Load func(ctx context.Context, archive io.Reader) error
}

// Import returns when pods can use the images.
func (c *Containerd) Import(ctx context.Context, file string, contents Contents) error {
	stream, writer := io.Pipe()
	defer func() { _ = stream.Close() }()
	go func() {
		writer.CloseWithError(Read(file, func(archive io.Reader) error { return rewrite(writer, archive, contents.Entries) }))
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
	image, err := sandbox()
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := Write(&archive, image); err != nil {
		return err
	}
	if err := c.Load(ctx, &archive); err != nil {
		return err
	}
	return c.await(ctx, Ref{Name: SandboxImage})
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
func (c *Containerd) await(ctx context.Context, refs ...Ref) error {
	for pause := 5 * time.Millisecond; len(refs) > 0; {
		status, err := c.Runtime.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: refs[0].Name}})
		switch {
		case err != nil:
			return err
		case status.Image != nil && (refs[0].ID == "" || status.Image.Id == refs[0].ID.String()):
			refs = refs[1:]
		case pause > 10*time.Second:
			return fmt.Errorf("containerd does not offer %s to pods: --log-level=debug shows what it says", refs[0].Name)
		default:
			time.Sleep(pause)
			pause *= 2
		}
	}
	return nil
}
