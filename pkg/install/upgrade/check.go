package upgrade

import (
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"
)

// askTimeout allows for a slow card.
const askTimeout = 2 * time.Minute

// release is what `lite version -o json` prints.
type release struct {
	Version    string `json:"version"`
	Kubernetes string `json:"kubernetesVersion"`
}

// ask runs a binary with none of the caller's settings, as the service has none either.
func ask(ctx context.Context, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "LITE_") })
	output, err := cmd.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && len(output)+len(failed.Stderr) > 0 {
		err = errors.New(brief(append(output, failed.Stderr...)))
	}
	return output, err
}

func releaseOf(ctx context.Context, program string) (r release, err error) {
	output, err := ask(ctx, program, "version", "-o", "json")
	if err == nil && (json.Unmarshal(output, &r) != nil || r.Kubernetes == "") {
		err = errors.New("it is not lite")
	}
	return r, err
}

func checkArchitecture(program, installed string) error {
	var machines []elf.Machine
	for _, path := range []string{program, installed} {
		file, err := elf.Open(path)
		if err != nil {
			return errors.New("it is not a Linux program: give lite's binary, or a release's .tar.xz")
		}
		machines = append(machines, file.Machine)
		_ = file.Close() // it was only read
	}
	if name := func(m elf.Machine) string { return strings.ToLower(strings.TrimPrefix(m.String(), "EM_")) }; machines[0] != machines[1] {
		return fmt.Errorf("it is for %s, and this machine runs %s: get the release for that", name(machines[0]), name(machines[1]))
	}
	return nil
}

// checkStep holds Kubernetes' own rule: forward, and one minor version at a time.
func checkStep(from, to release) error {
	before, err := utilversion.ParseGeneric(from.Kubernetes)
	if err != nil {
		return err
	}
	after, err := utilversion.ParseGeneric(to.Kubernetes)
	if err != nil {
		return err
	}
	const back = "to go back, run `lite upgrade --rollback`"
	if after.Major() != before.Major() || after.Minor() > before.Minor()+1 {
		return fmt.Errorf("it has Kubernetes %s, and %s runs here: first upgrade to a lite with %d.%d, as no minor version can be skipped",
			to.Kubernetes, from.Kubernetes, before.Major(), before.Minor()+1)
	} else if after.Minor() < before.Minor() {
		return fmt.Errorf("its Kubernetes %s is older than %s: %s", to.Kubernetes, from.Kubernetes, back)
	}
	// A build from source has a commit for its version, which has no order. Nor have the commits after a tag.
	before, unordered := utilversion.ParseGeneric(from.Version)
	if after, err := utilversion.ParseGeneric(to.Version); unordered == nil && err == nil && after.LessThan(before) {
		return fmt.Errorf("lite %s is older than %s: %s", to.Version, from.Version, back)
	}
	return nil
}

func (p plan) sameKubernetesMinor() bool {
	before, _ := utilversion.ParseMajorMinor(p.From.Kubernetes) // checkStep has parsed both
	after, _ := utilversion.ParseMajorMinor(p.To.Kubernetes)
	return before.EqualTo(after)
}
