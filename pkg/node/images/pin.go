package images

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Pinner stands between the kubelet and the runtime's images, and marks some as
// pinned, which is all that the kubelet's garbage collection heeds. containerd
// 1.6 cannot do that by itself, not even for the sandbox image.
type Pinner struct {
	runtimeapi.UnimplementedImageServiceServer
	Runtime runtimeapi.ImageServiceClient
	Pinned  func(name string) bool
	// Sync is called after each pull.
	Sync func() error
}

// Listen opens the socket, and returns a function that serves on it until its context ends.
func (p Pinner) Listen(socket string) (func(context.Context) error, error) {
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	server := grpc.NewServer()
	runtimeapi.RegisterImageServiceServer(server, p)
	return func(ctx context.Context) error {
		defer context.AfterFunc(ctx, server.Stop)()
		return server.Serve(listener)
	}, nil
}

func (p Pinner) ListImages(ctx context.Context, r *runtimeapi.ListImagesRequest) (*runtimeapi.ListImagesResponse, error) {
	list, err := p.Runtime.ListImages(ctx, r)
	for _, image := range list.GetImages() {
		image.Pinned = image.Pinned || slices.ContainsFunc(slices.Concat(image.RepoTags, image.RepoDigests), p.Pinned)
	}
	return list, err
}

func (p Pinner) ImageStatus(ctx context.Context, r *runtimeapi.ImageStatusRequest) (*runtimeapi.ImageStatusResponse, error) {
	return p.Runtime.ImageStatus(ctx, r)
}

func (p Pinner) PullImage(ctx context.Context, r *runtimeapi.PullImageRequest) (*runtimeapi.PullImageResponse, error) {
	pulled, err := p.Runtime.PullImage(ctx, r)
	if err == nil {
		err = p.Sync()
	}
	return pulled, err
}

func (p Pinner) RemoveImage(ctx context.Context, r *runtimeapi.RemoveImageRequest) (*runtimeapi.RemoveImageResponse, error) {
	return p.Runtime.RemoveImage(ctx, r)
}

func (p Pinner) ImageFsInfo(ctx context.Context, r *runtimeapi.ImageFsInfoRequest) (*runtimeapi.ImageFsInfoResponse, error) {
	return p.Runtime.ImageFsInfo(ctx, r)
}
