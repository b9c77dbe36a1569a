//go:build linux

package wasm

import (
	"context"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/node/runtime/wasm/store"
)

func describe(image store.Image) *runtimeapi.Image {
	// The kubelet takes an image with no user for root's.
	uid, _ := userOf(image)
	described := &runtimeapi.Image{Id: image.ID, Size: max(image.Size, 1), Uid: &runtimeapi.Int64Value{Value: int64(uid)}}
	for _, name := range image.Names {
		if strings.Contains(name, "@") {
			described.RepoDigests = append(described.RepoDigests, name)
		} else {
			described.RepoTags = append(described.RepoTags, name)
		}
	}
	return described
}

// refOf is what a pod's status shows as its image's id.
func refOf(image store.Image) string { return append(describe(image).RepoDigests, image.ID)[0] }

// ListImages describes them all, as the kubelet never filters.
func (r *Runtime) ListImages(context.Context, *runtimeapi.ListImagesRequest) (*runtimeapi.ListImagesResponse, error) {
	list := &runtimeapi.ListImagesResponse{}
	for _, image := range r.Images.List() {
		list.Images = append(list.Images, describe(image))
	}
	return list, nil
}

// ImageStatus describes one, or nothing.
func (r *Runtime) ImageStatus(_ context.Context, req *runtimeapi.ImageStatusRequest) (*runtimeapi.ImageStatusResponse, error) {
	if image, found := r.Images.Get(req.GetImage().GetImage()); found {
		return &runtimeapi.ImageStatusResponse{Image: describe(image)}, nil
	}
	return &runtimeapi.ImageStatusResponse{}, nil
}

// PullImage takes localhost/NAME from the images directory, as a pod that names no tag always pulls.
func (r *Runtime) PullImage(ctx context.Context, req *runtimeapi.PullImageRequest) (*runtimeapi.PullImageResponse, error) {
	name, auth := req.GetImage().GetImage(), req.GetAuth()
	if strings.HasPrefix(name, "localhost/") {
		if err := r.Local(ctx, name); err != nil {
			return nil, err
		}
		image, _ := r.Images.Get(name)
		return &runtimeapi.PullImageResponse{ImageRef: image.ID}, nil
	}
	image, err := r.Images.Pull(ctx, name, authn.AuthConfig{
		Username: auth.GetUsername(), Password: auth.GetPassword(), Auth: auth.GetAuth(),
		IdentityToken: auth.GetIdentityToken(), RegistryToken: auth.GetRegistryToken(),
	})
	return &runtimeapi.PullImageResponse{ImageRef: image.ID}, err
}

// RemoveImage also removes its machine code.
func (r *Runtime) RemoveImage(_ context.Context, req *runtimeapi.RemoveImageRequest) (*runtimeapi.RemoveImageResponse, error) {
	return &runtimeapi.RemoveImageResponse{}, r.Images.Remove(req.GetImage().GetImage())
}

// ImageFsInfo is for a node with no other runtime.
func (r *Runtime) ImageFsInfo(context.Context, *runtimeapi.ImageFsInfoRequest) (*runtimeapi.ImageFsInfoResponse, error) {
	usage := &runtimeapi.FilesystemUsage{
		Timestamp: time.Now().UnixNano(), FsId: &runtimeapi.FilesystemIdentifier{Mountpoint: r.Images.Dir()},
		UsedBytes: value(0), InodesUsed: value(0),
	}
	for _, image := range r.Images.List() {
		usage.UsedBytes.Value += image.Size
		usage.InodesUsed.Value += image.Inodes
	}
	return &runtimeapi.ImageFsInfoResponse{ImageFilesystems: []*runtimeapi.FilesystemUsage{usage}}, nil
}
