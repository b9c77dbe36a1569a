package manifests

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lite/lite/pkg/controllers/manifests/cluster"
	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/device"
	"github.com/lite/lite/pkg/manifest/source"
)

// CheckBundle is Check for a bundle that is unpacked at root, on no device in particular. Problems have paths inside it.
func CheckBundle(ctx context.Context, render PreviewChart, root string) CheckResult {
	result, _ := checkBundle(ctx, render, &device.Device{}, root)
	return result
}

func checkBundle(ctx context.Context, render PreviewChart, on *device.Device, root string) (CheckResult, source.Dir) {
	dirs := source.Reader{Device: on, Bundles: []string{root}}.ReadAll([]string{root})
	var result CheckResult
	refuse := func(file source.File, line int, message string) {
		result.Errors = append(result.Errors, Problem{File: file.Path, Line: line, Message: message})
	}
	if dirs[0].Err != nil {
		refuse(source.File{Path: root}, 0, dirs[0].Err.Error())
	}
	for _, file := range dirs[0].Files {
		if file.Empty && !file.Skipped {
			refuse(file, 0, "the file is empty: remove it, or write a comment in it")
		}
		for _, object := range file.Objects {
			if object.Chart == nil {
				continue
			}
			if path := object.Chart.Path(filepath.Dir(filepath.Join(root, file.Path))); path != "" && !hostfs.Within(path, root) {
				refuse(file, object.Line, "the chart "+object.Chart.Chart+" is outside the bundle: move it in")
			}
		}
	}
	result = check(ctx, render, dirs, result)
	for _, problems := range [][]Problem{result.Errors, result.Warnings} {
		for i, p := range problems {
			problems[i].File, problems[i].Message = strings.TrimPrefix(p.File, root+"/"), strings.ReplaceAll(p.Message, root+"/", "")
		}
	}
	return result, dirs[0]
}

// Vet returns what would keep the bundle at root from being applied whole, if it took the place of the directory place.
func (a *Active) Vet(ctx context.Context, root, place string) ([]Problem, error) {
	c := a.running.Load()
	if c == nil {
		return nil, errStopped
	}
	result, dir := checkBundle(ctx, nil, c.options.Reader.Device, root)
	if len(result.Errors) > 0 {
		return result.Errors, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dir.Path = place
	tracker := cluster.NewTracker(c.client, nil)
	tracker.Sync(ctx, cluster.WantedBy([]source.Dir{dir}))
	var problems []Problem
	for _, t := range plan.Declare([]source.Dir{dir}, tracker.Scope).Targets {
		live, exists := tracker.Live[t.Key]
		overridden := slices.Index(c.options.Dirs, live.Origin.Dir) > slices.Index(c.options.Dirs, place)
		resource, obstacle := tracker.ResourceFor(t.Object)
		if obstacle != nil || exists && (overridden || live.Pause.On || live.Hash == t.Object.Hash || t.Object.Once) {
			continue
		}
		// Any other failure may be one that the bundle itself mends, and is the health gate's to judge.
		if _, err := c.client.Preview(ctx, resource, t); err != nil && asFailure(err).Invalid {
			problems = append(problems, Problem{t.Origin.File, asFailure(err).Line, t.Key.String(), asFailure(err).Message})
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("trying the bundle: %w", err)
	}
	return problems, nil
}
