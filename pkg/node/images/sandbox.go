package images

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// SandboxImage holds a pod's namespaces open. Its tag changes with its content.
const SandboxImage = "lite.internal/sandbox:1"

// writeSandbox makes the image, so that none has to be pulled.
func writeSandbox(archive io.Writer) error {
	program, err := pauseProgram(runtime.GOARCH)
	if err != nil {
		return err
	}
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	if err := files.WriteHeader(&tar.Header{Name: "pause", Mode: 0o755, Size: int64(len(program))}); err != nil {
		return err
	}
	if _, err := files.Write(program); err != nil {
		return err
	}
	if err := files.Close(); err != nil {
		return err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: "65535:65535", Entrypoint: []string{"/pause"}},
	})
	if err == nil {
		image, err = mutate.AppendLayers(image, static.NewLayer(layer.Bytes(), types.DockerUncompressedLayer))
	}
	if err != nil {
		return err
	}
	return tarball.Write(name.MustParseReference(SandboxImage), image, archive)
}

// pauseProgram is an executable that ignores SIGCHLD, which has the kernel reap
// the pod's orphans, and sleeps until it is killed. It costs a pod a few pages,
// where any Go program would cost megabytes, and a C one a cross compiler.
func pauseProgram(arch string) ([]byte, error) {
	// A struct sigaction whose handler is SIG_IGN lies just before the code.
	action := append([]byte{1}, make([]byte, 31)...)
	words := func(instructions ...uint32) []byte {
		code, _ := binary.Append(action, binary.LittleEndian, instructions) // they have a fixed size
		return code
	}
	switch arch {
	case "amd64":
		return executable64(elf.EM_X86_64, len(action), slices.Concat(action, []byte{
			0x48, 0x8d, 0x35, 0xd9, 0xff, 0xff, 0xff, // lea rsi, action
			0xbf, 17, 0, 0, 0, //                        mov edi, SIGCHLD
			0x31, 0xd2, //                               xor edx, edx
			0x41, 0xba, 8, 0, 0, 0, //                   mov r10d, 8
			0xb8, 13, 0, 0, 0, //                        mov eax, rt_sigaction
			0x0f, 0x05, //                               syscall
			0xb8, 34, 0, 0, 0, //                 sleep: mov eax, pause
			0x0f, 0x05, //                               syscall
			0xeb, 0xf7, //                               jmp sleep
		}))
	case "arm64":
		return executable64(elf.EM_AARCH64, len(action), words(
			0x10ffff01, //        adr x1, action
			0xd2800220, //        mov x0, SIGCHLD
			0xd2800002, //        mov x2, 0
			0xd2800103, //        mov x3, 8
			0xd28010c8, //        mov x8, rt_sigaction
			0xd4000001, //        svc 0
			0xd2800000, // sleep: mov x0, 0
			0xd2800001, //        mov x1, 0
			0xd2800003, //        mov x3, 0
			0xd2800928, //        mov x8, ppoll
			0xd4000001, //        svc 0
			0x17fffffb, //        b sleep
		))
	case "arm":
		return executableARM(len(action), words(
			0xe24f1028, //        adr r1, action
			0xe3a00011, //        mov r0, SIGCHLD
			0xe3a02000, //        mov r2, 0
			0xe3a03008, //        mov r3, 8
			0xe3a070ae, //        mov r7, rt_sigaction
			0xef000000, //        svc 0
			0xe3a0701d, // sleep: mov r7, pause
			0xef000000, //        svc 0
			0xeafffffc, //        b sleep
		))
	}
	return nil, fmt.Errorf("lite has no sandbox image for %s: run a containerd of your own, and pass --container-runtime-endpoint", arch)
}

// The whole file is one segment, mapped here.
const (
	loadAt    = 0x400000
	alignment = 0x10000
)

func ident(class elf.Class) [elf.EI_NIDENT]byte {
	return [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(class), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)}
}

func executable64(machine elf.Machine, entry int, body []byte) ([]byte, error) {
	const header, segment = 64, 56
	size := uint64(header + segment + len(body))
	file, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{
		elf.Header64{
			Ident: ident(elf.ELFCLASS64), Type: uint16(elf.ET_EXEC), Machine: uint16(machine), Version: 1,
			Entry: uint64(loadAt + header + segment + entry), Phoff: header, Ehsize: header, Phentsize: segment, Phnum: 1,
		},
		elf.Prog64{
			Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: loadAt, Filesz: size, Memsz: size, Align: alignment,
		},
	})
	return append(file, body...), err
}

func executableARM(entry int, body []byte) ([]byte, error) {
	const header, segment, eabi5 = 52, 32, 0x05000000
	size := uint32(header + segment + len(body))
	file, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header32
		elf.Prog32
	}{
		elf.Header32{
			Ident: ident(elf.ELFCLASS32), Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_ARM), Version: 1, Flags: eabi5,
			Entry: uint32(loadAt + header + segment + entry), Phoff: header, Ehsize: header, Phentsize: segment, Phnum: 1,
		},
		elf.Prog32{
			Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Vaddr: loadAt, Filesz: size, Memsz: size, Align: alignment,
		},
	})
	return append(file, body...), err
}
