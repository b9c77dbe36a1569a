package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/lite/lite/pkg/hostfs"
	"github.com/lite/lite/pkg/manifest/parse"
)

// building serialises builds, as kustomize keeps its schema in a global.
var building sync.Mutex

// byteDump is how kustomize spells out a line of a generator's input that is not UTF-8.
var byteDump = regexp.MustCompile(`line \[[\d ]+\]`)

// buildUnit builds the kustomization whose file is name.
func buildUnit(name string, a access) *unit {
	u := newUnit(a)
	u.content.reread = func(int) []parse.Object {
		objects, _ := build(name, newUnit(a.again()))
		return objects
	}
	u.content.fill(build(name, u))
	return u
}

func build(name string, u *unit) ([]parse.Object, []*parse.Error) {
	u.note(name).digest = digestOf(name)
	files := &localFiles{FileSystem: filesys.MakeFsOnDisk(), unit: u, dir: hostfs.Resolve(filepath.Dir(name))}
	output, err := runKustomize(files)
	if files.refused != nil {
		return nil, []*parse.Error{files.refused}
	}
	if err != nil {
		if files.malformed != nil {
			return nil, []*parse.Error{files.malformed}
		}
		message := strings.Join(strings.Fields(parse.Redact(byteDump.ReplaceAllString(err.Error(), "a line"), files.secrets)), " ")
		return nil, []*parse.Error{{Message: "kustomize: " + message}}
	}
	// Lines of the output would mean nothing to the reader of the inputs.
	objects, faults := parse.File(output)
	for i := range objects {
		objects[i].Line = 0
	}
	for i, f := range faults {
		faults[i] = &parse.Error{Message: "in kustomize's output: " + f.Message}
	}
	return objects, faults
}

func runKustomize(files *localFiles) (output []byte, err error) {
	building.Lock()
	defer building.Unlock()
	// That schema takes many megabytes, and one build's must not reach the next.
	defer openapi.ResetOpenAPI()
	// kustomize panics on some malformed patches, and this process is the cluster.
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the build failed: %v", r)
		}
	}()
	// The defaults allow neither plugins nor Helm. Files outside the folder are
	// allowed, because links are followed everywhere else in the directory.
	options := krusty.MakeDefaultOptions()
	options.LoadRestrictions = types.LoadRestrictionsNone
	resources, err := krusty.MakeKustomizer(options).Run(files, files.dir)
	if err != nil {
		return nil, err
	}
	return resources.AsYaml()
}

// localFiles is the disk as kustomize sees it. It records what a build reads,
// and holds those files to the same limits as any other manifest.
type localFiles struct {
	filesys.FileSystem
	unit    *unit
	dir     string
	size    int
	secrets []string
	// refused fails the build even if kustomize shrugs the error off.
	refused *parse.Error
	// malformed explains a failed build better than kustomize does. It does not
	// fail one: a generator's input may be any text.
	malformed *parse.Error
}

// CleanedAbs notes a missing base, so that its arrival starts a new build.
func (l *localFiles) CleanedAbs(name string) (filesys.ConfirmedDir, string, error) {
	if !l.unit.allows(name) {
		return "", "", l.refuse(name, errOutside)
	}
	dir, file, err := l.FileSystem.CleanedAbs(name)
	if err != nil {
		l.unit.note(name)
	}
	return dir, file, err
}

func (l *localFiles) ReadFile(name string) ([]byte, error) {
	if !l.unit.allows(name) {
		return nil, l.refuse(name, errOutside)
	}
	if s, err := stat(name); err == nil && s.mode.IsDir() {
		return nil, errors.New("is a directory")
	}
	data, err := l.unit.read(name)
	l.size += len(data)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil, err
	case err != nil:
		return nil, l.refuse(name, cause(err))
	case l.size > parse.MaxFileSize:
		return nil, l.refuse(name, fmt.Errorf("the build reads more than %d MiB: split it", parse.MaxFileSize>>20))
	}

	isConfig := isKustomization(filepath.Base(name))
	documents, err := parse.Values(data)
	isResource := isConfig || len(documents) > 0 && isObject(documents[0])
	switch {
	case len(data) == 0 && (isConfig || isManifest(name)):
		return nil, l.refuse(name, errors.New("the file is empty: write a comment in it if that is meant"))
	case parse.IsLimit(err), err != nil && isConfig:
		return nil, l.refuse(name, err)
	case err != nil && isManifest(name) && l.malformed == nil:
		l.malformed = l.describe(name, err)
	}
	for _, document := range documents {
		l.secrets = append(l.secrets, parse.SecretValues(document)...)
		if fields, _ := document.(map[string]any); isConfig || fields["apiVersion"] == "builtin" {
			if err := l.inspect("", document); err != nil {
				return nil, l.refuse(name, err)
			}
		}
	}
	if !isResource {
		// A generator's input keeps its bytes, and may be a secret's.
		for line := range strings.Lines(string(data)) {
			l.addSecret(line)
		}
		return data, nil
	}
	if text, err := parse.Text(data); err == nil {
		return text, nil
	}
	return data, nil
}

func isObject(document any) bool {
	fields, _ := document.(map[string]any)
	return fields["kind"] != nil
}

func (l *localFiles) addSecret(assignment string) {
	_, value, _ := strings.Cut(assignment, "=")
	l.secrets = append(l.secrets, assignment, value)
}

func (l *localFiles) refuse(name string, err error) error {
	if l.refused == nil {
		l.refused = l.describe(name, err)
	}
	return err
}

func (l *localFiles) describe(name string, err error) *parse.Error {
	var at *parse.Error
	if errors.As(err, &at) && filepath.Dir(name) == l.dir && isKustomization(filepath.Base(name)) {
		return at
	}
	if rel, relErr := filepath.Rel(l.dir, name); relErr == nil {
		name = rel
	}
	return &parse.Error{Message: name + ": " + err.Error()}
}

var (
	// pathFields are the fields whose values kustomize loads.
	pathFields = regexp.MustCompile(`(?i)^(resources|components|bases|crds|configurations|generators|transformers|` +
		`validators|patchesStrategicMerge|paths?|files|envs?|targetFilePath)$`)
	// remote matches what kustomize would fetch with HTTP or git, also as the
	// value of "name=value".
	remote = regexp.MustCompile(`(?i)(^|=)(git::|https?:|[a-z]+://|github\.com[/:]|[a-z][a-z0-9-]*@.*[/:])`)
)

// inspect refuses remote references, which kustomize has no option to turn off,
// and collects the literals of generators.
func (l *localFiles) inspect(field string, value any) error {
	var err error
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			if !strings.HasSuffix(strings.ToLower(name), "annotations") {
				err = errors.Join(err, l.inspect(name, child))
			}
		}
	case []any:
		for _, item := range value {
			if err := l.inspect(field, item); err != nil {
				return err
			}
		}
	case string:
		return l.inspectText(field, value)
	}
	return err
}

func (l *localFiles) inspectText(field, value string) error {
	if field == "literals" {
		l.addSecret(value)
	}
	if field != "patch" && !pathFields.MatchString(field) {
		return nil
	}
	inline, err := parse.Values([]byte(value))
	if parse.IsLimit(err) {
		return err
	}
	for _, document := range inline {
		l.secrets = append(l.secrets, parse.SecretValues(document)...)
		if fields, _ := document.(map[string]any); fields["apiVersion"] == "builtin" {
			if err := l.inspect("", document); err != nil {
				return err
			}
		}
	}
	if field != "patch" && !strings.Contains(strings.TrimSpace(value), "\n") && remote.MatchString(value) {
		return fmt.Errorf("%s names a remote location, and only local files are read: copy it into the folder", field)
	}
	return nil
}
