package cri

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// HandlerGate makes the kubelet say for which runtime handler it wants an image, as one name can be an image of either kind.
const HandlerGate = "RuntimeClassInImageCriApi"

// forgetHandler keeps that gate from a container runtime. One that echoed the
// handler for containers but not for images would have images in use collected.
func forgetHandler(image *runtimeapi.ImageSpec) {
	if image != nil {
		image.RuntimeHandler = ""
	}
}

func (r Router) imageStatus(c call, image *runtimeapi.ImageSpec) (proto.Message, error) {
	// A pod has its sandbox before its images.
	if handler := image.GetRuntimeHandler(); isWasm(image.GetImage()) ||
		handler != "" && r.Wasm.Runs(func(s *runtimeapi.PodSandboxStatus) bool { return s.RuntimeHandler == handler }) {
		return c.toWasm()
	}
	forgetHandler(image)
	reply, err := c.toContainers()
	// Without a pod's annotations, this is the kubelet asking for the user or the size of an image that it has pulled.
	if err == nil && r.hasWasm() && len(image.GetAnnotations()) == 0 && reply.(*runtimeapi.ImageStatusResponse).Image == nil {
		return c.toWasm()
	}
	return reply, err
}

func (r Router) pull(c call, request *runtimeapi.PullImageRequest) (proto.Message, error) {
	if pod := request.GetSandboxConfig().GetMetadata().GetUid(); r.Wasm.Runs(func(s *runtimeapi.PodSandboxStatus) bool {
		return s.Metadata.Uid == pod
	}) {
		return c.toWasm()
	}
	forgetHandler(request.Image)
	var reply proto.Message
	pull := func() (err error) {
		reply, err = c.toContainers()
		return err
	}
	var err error
	if r.AroundPull != nil {
		err = r.AroundPull(c.ctx, request, pull)
	} else {
		err = pull()
	}
	if err == nil && r.AfterPull != nil {
		return reply, r.AfterPull()
	}
	if found, _ := r.Wasm.ImageStatus(c.ctx, &runtimeapi.ImageStatusRequest{Image: request.Image}); err != nil && found.GetImage() != nil {
		return nil, fmt.Errorf("%s is WebAssembly: give the pod `runtimeClassName: wasm`", request.Image.Image)
	}
	return reply, err
}
