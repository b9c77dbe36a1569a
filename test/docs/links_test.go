// Package docs checks that the manual points only at things that exist.
package docs

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

var (
	fenced     = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan   = regexp.MustCompile("`[^`]*`")
	link       = regexp.MustCompile(`\]\(([^)]*)\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN_ -]`)
	sourcePath = regexp.MustCompile("`((?:cmd|pkg|test|scripts|manifests/examples)/[\\w./*-]+)`")
)

func TestLinksResolve(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(t, page), ""), -1) {
			target, err := url.Parse(match[1])
			if err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if target.IsAbs() {
				continue
			}
			file := page
			if target.Path != "" {
				file = filepath.Join(filepath.Dir(page), target.Path)
			}
			if _, err := os.Stat(file); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target)
			} else if target.Fragment != "" && !slices.Contains(anchors(t, file), target.Fragment) {
				t.Errorf("%s links to %s, but that page has only %v", page, target, anchors(t, file))
			}
		}
	}
}

func TestSourcePathsExist(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range sourcePath.FindAllStringSubmatch(prose(t, page), -1) {
			// The conformance suite is upstream's.
			if found, _ := filepath.Glob(filepath.Join(root, match[1])); len(found) == 0 && match[1] != "test/e2e" {
				t.Errorf("%s names %s, which does not exist", page, match[1])
			}
		}
	}
}

func pages(t *testing.T) []string {
	docs, _ := filepath.Glob(root + "/docs/*.md")
	if len(docs) == 0 {
		t.Fatal("there are no pages in docs")
	}
	return append(docs, root+"/README.md", root+"/CHANGELOG.md")
}

// prose is a page without its code blocks.
func prose(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	return fenced.ReplaceAllString(string(text), "")
}

// anchors are the names that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}
