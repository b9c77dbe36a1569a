package manifests

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/lite/lite/pkg/controllers/manifests/plan"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/device"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/pkg/manifest/schema"
	"github.com/lite/lite/pkg/manifest/source"
)

// CheckResult is the output of `lite manifests check -o json`.
type CheckResult struct {
	Files    int       `json:"files"`
	Objects  int       `json:"objects"`
	Errors   []Problem `json:"errors"`
	Warnings []Problem `json:"warnings"`
}

// Check validates files and directories without a server. As with the server's
// directories, a later path may override an object of an earlier one.
// render, unless it is nil, tries the templates of charts.
func Check(ctx context.Context, render PreviewChart, paths ...string) CheckResult {
	result := CheckResult{Errors: []Problem{}, Warnings: []Problem{}}
	var dirs []source.Dir
	for _, path := range paths {
		dir := readPath(path)
		switch {
		case dir.Err != nil:
			result.Errors = append(result.Errors, Problem{File: path, Message: dir.Err.Error()})
		case len(dir.Files) == 0:
			result.Errors = append(result.Errors, Problem{File: path, Message: "holds no .yaml, .yml or .json file, and no chart"})
		}
		dirs = append(dirs, dir)
	}
	return check(ctx, render, dirs, result)
}

func check(ctx context.Context, render PreviewChart, dirs []source.Dir, result CheckResult) CheckResult {
	checker := schema.NewChecker()
	declared := plan.Declare(dirs, checker.Scope)
	report, files := describeFiles(declared)
	if slices.ContainsFunc(declared.Targets, func(t *plan.Target) bool { return t.Key.Kind.Group == chart.Group }) {
		crds, _ := parse.File([]byte(chart.CRDs))
		for _, crd := range crds {
			_, _ = checker.Check(&crd, crd.JSON) // that defines its kind
		}
	}
	for _, t := range declared.Targets {
		f := files[t.Origin]
		var faults []schema.Fault
		body, err := t.Body()
		if err == nil {
			faults, err = checker.Check(t.Object, body)
		}
		if err == nil && len(faults) == 0 && render != nil && t.Key.Kind == parse.HelmChart {
			_, err = render.changes(ctx, declared, t)
		}
		if errors.Is(err, schema.ErrNoSchema) {
			result.Warnings = append(result.Warnings,
				Problem{f.Name(), t.Object.Line, t.Key.String(), "not checked, because no valid CRD for it is among the files"})
		} else if err != nil {
			f.fail(StateFailed, t, 0, err.Error())
		}
		for _, fault := range faults {
			f.fail(StateFailed, t, t.Locate(fault.Field), fault.Message)
		}
	}
	report.sortErrors()
	for _, f := range report.Files {
		result.Errors = append(result.Errors, f.Errors...)
		if f.State == StateEmpty {
			result.Warnings = append(result.Warnings,
				Problem{File: f.Name(), Message: "the file is zero bytes long, which holds back all pruning"})
		}
	}
	result.Files, result.Objects = len(report.Files), len(declared.Targets)
	return result
}

// readPath reads a file or directory, and names it as the user did.
func readPath(path string) source.Dir {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return source.Dir{Path: path, Err: err}
	}
	dir := source.Reader{Device: &device.Device{}}.Read(absolute)
	if dir.Path == absolute {
		dir.Path = path
	} else {
		dir.Path = filepath.Dir(path)
	}
	return dir
}
