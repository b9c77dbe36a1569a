package worker

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/lite/lite/pkg/controllers/helm/job"
	"github.com/lite/lite/pkg/manifest/chart"
	"github.com/lite/lite/pkg/manifest/parse"
	"github.com/lite/lite/test/harness"
)

func TestSetKeepsMeaning(t *testing.T) {
	for value, want := range map[string]string{
		`1000000`: "int64 1000000", `0.5`: "float64 0.5", `true`: "bool true", `"false"`: "bool false", `"123"`: "string 123",
		`"a,b"`: "string a,b", `"a\\,b"`: "string a,b", `"p\\w=d"`: `string p\w=d`, `"{a,b}"`: "[]interface {} [a b]",
		`"{\"a\":1}"`: `string {"a":1}`, `""`: "string ",
	} {
		w := worker{Job: job.Job{Spec: chart.Spec{Set: map[string]json.RawMessage{`a\.b.c`: json.RawMessage(value)}}}}
		values, err := w.values()
		if err != nil {
			t.Fatal(value, err)
		}
		if got := values["a.b"].(map[string]any)["c"]; fmt.Sprintf("%T %[1]v", got) != want {
			t.Errorf("%s became %T %[2]v, want %s", value, got, want)
		}
	}
}

func render(j job.Job) job.Result {
	j.Action, j.Name, j.Namespace, j.KubeVersion = job.Render, "app", "default", "v1.37.0"
	return Do(j)
}

func archive(version string) string {
	template := "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: v{{ .Chart.Version }}}\n{{ with .Values.word }}{{ fail . }}{{ end }}"
	return harness.Chart("app", version, map[string]string{"templates/a.yaml": template})
}

func TestDownloads(t *testing.T) {
	oci := ociregistry.New(ociregistry.Logger(log.New(io.Discard, "", 0)))
	entry := "  - name: app\n    version: %s\n    description: |\n      text\n\n      more\n    urls: [app-%[1]s.tgz]\n"
	index := "  app:\n" + fmt.Sprintf(entry, "1.0.0") + fmt.Sprintf(entry, "2.0.0") + fmt.Sprintf(entry, "1.2.0") +
		fmt.Sprintf(entry, "0.1.0") + "    digest: '00'\n"
	others := "  aaa:\n" + strings.Repeat(fmt.Sprintf(entry, "9.0.0"), 15000)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, version, isArchive := strings.Cut(strings.TrimSuffix(r.URL.Path, ".tgz"), "/app-")
		switch user, password, _ := r.BasicAuth(); {
		case user+":"+password != "ann:pw":
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/v2/"):
			oci.ServeHTTP(w, r)
		case r.URL.Path == "/small/index.yaml":
			_, _ = io.WriteString(w, "apiVersion: v1\nentries:\n"+index)
		case r.URL.Path == "/large/index.yaml":
			_, _ = io.WriteString(w, "apiVersion: v1\nentries:\n"+others+index+"  zzz:\n"+fmt.Sprintf(entry, "8.0.0")+"generated: 2020-01-01T00:00:00Z\n")
		case isArchive:
			_, _ = io.WriteString(w, archive(version))
		default:
			http.NotFound(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	host := server.Listener.Addr().String()
	pusher := harness.Must(registry.NewClient(registry.ClientOptHTTPClient(server.Client()), registry.ClientOptBasicAuth("ann", "pw")))
	for _, version := range []string{"1.0.0", "1.2.0"} {
		harness.Must(pusher.Push([]byte(archive(version)), host+"/charts/app:"+version))
	}

	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	for _, test := range []struct {
		source chart.Source
		access job.Access
		want   string
	}{
		{source: chart.Source{Repo: server.URL + "/small/", Chart: "app"}, want: "v2.0.0"},
		{source: chart.Source{Repo: server.URL + "/small", Chart: "nick/app", Version: "^1"}, want: "v1.2.0"},
		{source: chart.Source{Repo: server.URL + "/large", Chart: "app"}, want: "v2.0.0"},
		{source: chart.Source{Repo: server.URL + "/large", Chart: "ap"}, want: "no chart ap"},
		{source: chart.Source{Repo: server.URL + "/small", Chart: "app", Version: "3.0.0"}, want: "its latest is 2.0.0"},
		{source: chart.Source{Repo: server.URL + "/small", Chart: "app", Version: "0.1.0"}, want: "does not have the digest"},
		{source: chart.Source{Repo: server.URL, Chart: "app"}, want: "404"},
		{source: chart.Source{Chart: server.URL + "/app-1.5.0.tgz"}, want: "v1.5.0"},
		{source: chart.Source{Chart: "stable/app"}, want: "set repo"},
		{source: chart.Source{Chart: "oci://" + host + "/charts/app"}, want: "v1.2.0"},
		{source: chart.Source{Repo: "oci://" + host + "/charts", Chart: "app", Version: "1.0.0"}, want: "v1.0.0"},
		{chart.Source{Chart: "oci://" + host + "/charts/app:1.0.0"}, job.Access{CAs: ca, DockerConfig: `{"auths": {"` + host + `": {"auth": "YW5uOnB3"}}}`}, "v1.0.0"},
		{chart.Source{Repo: server.URL + "/small", Chart: "app"}, job.Access{CAs: ca}, "check authSecret"},
		{chart.Source{Repo: server.URL + "/small", Chart: "app"}, job.Access{Username: "ann"}, "name its CA"},
	} {
		got := render(job.Job{Spec: chart.Spec{Source: test.source}, Access: cmp.Or(test.access, job.Access{CAs: ca, Username: "ann", Password: "pw"})})
		if !strings.Contains(got.After+got.Error, test.want) {
			t.Errorf("%+v: want %q in %+v", test.source, test.want, got)
		}
	}
}

func local(t *testing.T, archive string) job.Job {
	path := harness.WriteFile(t, t.TempDir()+"/app.tgz", archive)
	return job.Job{Path: path, Source: harness.Must(chart.Digest(path))}
}

func TestErrorsHideSecrets(t *testing.T) {
	for text, want := range map[string]string{"word: hunter2": parse.Redacted, "hunter2": "does not hold a YAML map"} {
		j := local(t, archive("1.0.0"))
		j.Values = []job.Values{{From: "the Secret", Text: text, Secret: true}}
		if got := render(j).Error; strings.Contains(got, "hunter2") || !strings.Contains(got, want) {
			t.Errorf("want %q in %q", want, got)
		}
	}
}

func TestAChartThatHasChangedSinceItWasReadIsRefused(t *testing.T) {
	j := local(t, archive("1.0.0"))
	harness.WriteFile(t, j.Path, archive("2.0.0"))
	if got := render(j).Error; !strings.Contains(got, "no longer as lite read it") {
		t.Errorf("got %q", got)
	}
}

func TestAConfinedUsersSchemaReadsNoFile(t *testing.T) {
	file := harness.WriteFile(t, t.TempDir()+"/host.json", `{"required": ["fromTheHost"]}`)
	j := local(t, harness.Chart("app", "1.0.0", map[string]string{"values.schema.json": `{"$ref": "file://` + file + `"}`}))
	for _, j.Confined = range []bool{false, true} {
		if got := render(j).Error; strings.Contains(got, "fromTheHost") == j.Confined {
			t.Errorf("confined is %v, and the error %q", j.Confined, got)
		}
	}
}
