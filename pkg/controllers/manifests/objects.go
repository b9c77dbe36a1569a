package manifests

import (
	"net/http"
	"slices"

	"github.com/lite/lite/pkg/admin"
)

// ObjectsPath lists what the file with the query's directory and path declares. The Report only counts that.
const ObjectsPath = ReportPath + "/objects"

// Declared is an object as its file names it, which may be without a namespace.
type Declared struct {
	Object
	Line int `json:"line,omitempty"`
}

func (c *running) serveObjects(w http.ResponseWriter, r *http.Request) {
	files, query := c.Report().Files, r.URL.Query()
	i := slices.IndexFunc(files, func(f File) bool { return f.Directory == query.Get("directory") && f.Path == query.Get("path") })
	if i < 0 {
		http.Error(w, "the manifests have no such file", http.StatusNotFound)
		return
	}
	all := []Declared{}
	if content := files[i].content; content != nil {
		for i := range content.Objects {
			all = append(all, Declared{objectOf(content.Objects[i].Key), content.Objects[i].Line})
		}
	}
	admin.WriteJSON(w, all)
}
