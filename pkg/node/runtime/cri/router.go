package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/lite/lite/pkg/hostfs"
)

// WasmPrefix starts the id of every WebAssembly sandbox, container and image.
// No other runtime's does, so the router has nothing to remember or rebuild.
const WasmPrefix = "wasm"

const wasmHandler = "wasm"

// fallbackHandlers are served by WebAssembly unless the container runtime has them.
var fallbackHandlers = []string{"wasmtime", "wasmedge"}

// Wasm is lite's own runtime.
type Wasm interface {
	runtimeapi.RuntimeServiceServer
	runtimeapi.ImageServiceServer
	// Runs reports whether it has a sandbox that matches.
	Runs(match func(*runtimeapi.PodSandboxStatus) bool) bool
}

// Router is the one runtime that the kubelet sees. It has no streaming calls, for which the kubelet falls back on lists.
type Router struct {
	// Either may be nil.
	Containers *Client
	Wasm       Wasm
	// NoContainers says what to install, if Containers is nil.
	NoContainers error
	// Pinned names the images that the kubelet must not collect. containerd 1.6 cannot mark any by itself.
	Pinned func(name string) bool
	// AfterPull is called when Containers has pulled an image. It may be nil, as may Pinned.
	AfterPull func() error
	// AroundPull, unless it is nil, makes the call by which Containers pulls.
	AroundPull func(ctx context.Context, request *runtimeapi.PullImageRequest, pull func() error) error
	// AdmitMount can refuse a container of either runtime for a path that it mounts. It may be nil.
	AdmitMount func(hostPath string) error
	// AdmitPod can hold back a pod's sandboxes and containers. It may be nil.
	AdmitPod func(ctx context.Context, uid string) error
	// BeforePod readies the node for a sandbox of either runtime, or refuses it. It may be nil.
	BeforePod func(context.Context, *runtimeapi.PodSandboxConfig) error
}

// Listen opens the socket, and returns a function that serves on it until its context ends.
func (r Router) Listen(socket string) (func(context.Context) error, error) {
	if err := hostfs.Remove(socket); err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	if r.Wasm == nil {
		r.Wasm = noWasm{}
	}
	server := grpc.NewServer(grpc.MaxRecvMsgSize(MaxMessage), grpc.StaticStreamWindowSize(window),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, wasm grpc.UnaryHandler) (any, error) {
			return r.route(call{ctx, r.Containers, info.FullMethod, request.(proto.Message), wasm})
		}))
	runtimeapi.RegisterRuntimeServiceServer(server, r.Wasm)
	runtimeapi.RegisterImageServiceServer(server, r.Wasm)
	return func(ctx context.Context) error {
		defer context.AfterFunc(ctx, server.Stop)()
		if err := server.Serve(listener); ctx.Err() == nil {
			return err
		}
		return nil
	}, nil
}

type noWasm struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	runtimeapi.UnimplementedImageServiceServer
}

func (noWasm) Runs(func(*runtimeapi.PodSandboxStatus) bool) bool { return false }

// call is a request, with the ways to answer it.
type call struct {
	ctx        context.Context
	containers *Client
	method     string
	request    proto.Message
	wasm       grpc.UnaryHandler
}

func (c call) toWasm() (proto.Message, error) {
	reply, err := c.wasm(c.ctx, c.request)
	if err != nil {
		return nil, err
	}
	return reply.(proto.Message), nil
}

func (c call) toContainers() (proto.Message, error) {
	method, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(c.method[1:], "/", ".")))
	if err != nil {
		return nil, err
	}
	kind, err := protoregistry.GlobalTypes.FindMessageByName(method.(protoreflect.MethodDescriptor).Output().FullName())
	if err != nil {
		return nil, err
	}
	reply := kind.New().Interface()
	return reply, c.containers.conn.Invoke(c.ctx, c.method, c.request, reply)
}

// toBoth joins two lists. Given half a list, the kubelet would take the other pods for dead.
func (c call) toBoth() (proto.Message, error) {
	list, err := c.toContainers()
	if err != nil {
		return nil, err
	}
	more, err := c.toWasm()
	if err != nil {
		return nil, err
	}
	proto.Merge(list, more)
	return list, nil
}

// podOf is nil unless a request makes a sandbox or a container.
func podOf(request proto.Message) *runtimeapi.PodSandboxConfig {
	switch request := request.(type) {
	case *runtimeapi.RunPodSandboxRequest:
		return request.Config
	case *runtimeapi.CreateContainerRequest:
		return request.SandboxConfig
	}
	return nil
}

func (r Router) route(c call) (proto.Message, error) {
	if pod := podOf(c.request); pod != nil && r.AdmitPod != nil {
		if err := r.AdmitPod(c.ctx, pod.GetMetadata().GetUid()); err != nil {
			return nil, err
		}
	}
	switch request := c.request.(type) {
	case *runtimeapi.RunPodSandboxRequest:
		if r.BeforePod != nil {
			if err := r.BeforePod(c.ctx, request.Config); err != nil {
				return nil, err
			}
		}
		return r.runSandbox(c, request.RuntimeHandler)
	case *runtimeapi.CreateContainerRequest:
		if err := r.admit(request.GetConfig().GetMounts()); err != nil {
			return nil, err
		}
	case *runtimeapi.ListImagesRequest:
		list, err := r.list(c)
		if err == nil && r.Pinned != nil {
			for _, image := range list.(*runtimeapi.ListImagesResponse).Images {
				image.Pinned = image.Pinned || slices.ContainsFunc(slices.Concat(image.RepoTags, image.RepoDigests), r.Pinned)
			}
		}
		return list, err
	}
	if r.Containers == nil {
		return c.toWasm()
	}
	switch request := c.request.(type) {
	case *runtimeapi.ListPodSandboxRequest, *runtimeapi.ListContainersRequest, *runtimeapi.ListContainerStatsRequest,
		*runtimeapi.ListPodSandboxStatsRequest:
		return r.list(c)
	case *runtimeapi.StatusRequest:
		return r.status(c)
	case *runtimeapi.ImageStatusRequest:
		return r.imageStatus(c, request.GetImage())
	case *runtimeapi.PullImageRequest:
		return r.pull(c, request)
	case *runtimeapi.CreateContainerRequest:
		forgetHandler(request.GetConfig().GetImage())
	}
	if isWasm(subjectOf(c.request)) {
		return c.toWasm()
	}
	return c.toContainers()
}

func (r Router) admit(mounts []*runtimeapi.Mount) error {
	if r.AdmitMount == nil {
		return nil
	}
	for _, mount := range mounts {
		if err := r.AdmitMount(mount.HostPath); err != nil {
			return err
		}
	}
	return nil
}

func (r Router) hasWasm() bool { return r.Wasm != noWasm{} }

func isWasm(id string) bool {
	// As an image's, it could also be a name, but none has 64 characters after a colon.
	rest, found := strings.CutPrefix(id, WasmPrefix)
	return found && len(rest) >= 60 && strings.Trim(strings.TrimPrefix(rest, ":"), "0123456789abcdef") == ""
}

func subjectOf(request proto.Message) string {
	switch request := request.(type) {
	case interface{ GetContainerId() string }:
		return request.GetContainerId()
	case interface{ GetPodSandboxId() string }:
		return request.GetPodSandboxId()
	case *runtimeapi.RemoveImageRequest:
		return request.GetImage().GetImage()
	}
	return ""
}

func (r Router) list(c call) (proto.Message, error) {
	switch {
	case r.Containers == nil:
		return c.toWasm()
	case !r.hasWasm():
		return c.toContainers()
	}
	return c.toBoth()
}

func (r Router) runSandbox(c call, handler string) (proto.Message, error) {
	fallback := r.hasWasm() && slices.Contains(fallbackHandlers, handler)
	switch {
	case r.hasWasm() && handler == wasmHandler || fallback && r.Containers == nil:
		return c.toWasm()
	case r.Containers == nil:
		return nil, r.NoContainers
	}
	reply, err := c.toContainers()
	// These are containerd's and CRI-O's words. The older ones cannot be asked for their handlers.
	if refusal := status.Convert(err).Message(); fallback && (strings.Contains(refusal, fmt.Sprintf("no runtime for %q", handler)) ||
		strings.Contains(refusal, "failed to find runtime handler")) {
		return c.toWasm()
	}
	return reply, err
}

// status adds the handlers only to a list that exists, as the kubelet takes any list for complete.
func (r Router) status(c call) (proto.Message, error) {
	reply, err := c.toContainers()
	if s, _ := reply.(*runtimeapi.StatusResponse); err == nil && r.hasWasm() && len(s.RuntimeHandlers) > 0 {
		for _, name := range append([]string{wasmHandler}, fallbackHandlers...) {
			if !slices.ContainsFunc(s.RuntimeHandlers, func(h *runtimeapi.RuntimeHandler) bool { return h.Name == name }) {
				s.RuntimeHandlers = append(s.RuntimeHandlers, &runtimeapi.RuntimeHandler{
					Name: name, Features: &runtimeapi.RuntimeHandlerFeatures{RecursiveReadOnlyMounts: true},
				})
			}
		}
	}
	return reply, err
}
