package worker

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/registry"
	"helm.sh/helm/v4/pkg/repo/v1"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"sigs.k8s.io/yaml"

	"github.com/lite/lite/pkg/manifest/chart"
)

const (
	downloadTimeout = 5 * time.Minute
	// smallIndex is the largest index that is parsed whole, and maxIndex the largest that is read.
	smallIndex = 1 << 20
	maxIndex   = 256 << 20
)

// download returns the archive. Helm's own downloader would read the host's files, and parse the whole of an index.
func (w *worker) download() ([]byte, error) {
	client, err := w.httpClient()
	if err != nil {
		return nil, err
	}
	name, base := w.Spec.Chart, strings.TrimSuffix(w.Spec.Repo, "/")
	switch {
	case registry.IsOCI(name):
		return w.pull(client, name, w.Spec.Version)
	case registry.IsOCI(base):
		return w.pull(client, base+"/"+name, w.Spec.Version)
	case strings.Contains(name, "://"):
		return w.archive(client, name, true)
	case base == "":
		return nil, fmt.Errorf("%q is no URL or path: set repo, or start it with https://, oci:// or ./", name)
	}
	// As on k3s, the chart may have the repository's nickname in front.
	version, err := w.find(client, base, name[strings.LastIndex(name, "/")+1:])
	if err != nil {
		return nil, err
	}
	location, err := repo.ResolveReferenceURL(base, version.URLs[0])
	if err != nil {
		return nil, err
	}
	if registry.IsOCI(location) {
		if !w.Spec.AuthPassCredentials {
			w.Access.Username, w.Access.Password = "", ""
		}
		return w.pull(client, location, version.Version)
	}
	archive, err := w.archive(client, location, w.Spec.AuthPassCredentials || origin(location) == origin(base))
	want := strings.TrimPrefix(version.Digest, "sha256:")
	if err == nil && want != "" && want != fmt.Sprintf("%x", sha256.Sum256(archive)) {
		return nil, fmt.Errorf("version %s does not have the digest that the repository's index gives it: index it again", version.Version)
	}
	return archive, err
}

func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	return u.Scheme + "://" + u.Host
}

func (w *worker) httpClient() (*http.Client, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if strings.TrimSpace(w.Access.CAs) != "" && !roots.AppendCertsFromPEM([]byte(w.Access.CAs)) {
		return nil, errors.New("the repository's CA holds no certificate: give it as PEM")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, InsecureSkipVerify: w.Spec.InsecureSkipTLSVerify}
	return &http.Client{Transport: transport, Timeout: downloadTimeout}, nil
}

func (w *worker) get(client *http.Client, address string, authorize bool, read func(io.Reader) error) error {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	if authorize && w.Access.Username+w.Access.Password != "" {
		request.SetBasicAuth(w.Access.Username, w.Access.Password)
	}
	response, err := client.Do(request)
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return fmt.Errorf("%w: name its CA in repoCA, repoCAConfigMap or repoCASecret", err)
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK:
		return read(response.Body)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s answers %s: check authSecret", request.URL.Redacted(), response.Status)
	}
	return fmt.Errorf("%s answers %s: check the address", request.URL.Redacted(), response.Status)
}

func (w *worker) archive(client *http.Client, address string, authorize bool) (data []byte, err error) {
	err = w.get(client, address, authorize, func(body io.Reader) (err error) {
		data, err = io.ReadAll(io.LimitReader(body, chart.MaxSize+1))
		if len(data) > chart.MaxSize {
			return fmt.Errorf("it is larger than %d MiB", chart.MaxSize>>20)
		}
		return err
	})
	return data, err
}

func (w *worker) find(client *http.Client, base, name string) (*repo.ChartVersion, error) {
	address, err := repo.ResolveReferenceURL(base, "index.yaml")
	if err != nil {
		return nil, err
	}
	var index repo.IndexFile
	if err := w.get(client, address, true, func(body io.Reader) error {
		text, err := narrow(io.LimitReader(body, maxIndex), name)
		// The parser's error could quote a page that the user may not read.
		if err == nil && (yaml.Unmarshal(text, &index) != nil || index.Entries == nil) {
			return errors.New("repo has no valid index.yaml: check the address")
		}
		return err
	}); err != nil {
		return nil, err
	}
	var usable repo.ChartVersions
	for _, version := range index.Entries[name] {
		if version != nil && version.Metadata != nil && len(version.URLs) > 0 {
			usable = append(usable, version)
		}
	}
	if len(usable) == 0 {
		return nil, fmt.Errorf("the repository has no chart %s: check its name", name)
	}
	index.Entries = map[string]repo.ChartVersions{name: usable}
	index.SortEntries()
	version, err := index.Get(name, w.Spec.Version)
	if err != nil {
		return nil, fmt.Errorf("the repository has no version %q of %s: its latest is %s", w.Spec.Version, name, usable[0].Version)
	}
	return version, nil
}

// narrow cuts a large index down to one chart, relying on the layout that Helm writes. Parsed whole, some take gigabytes.
func narrow(index io.Reader, name string) ([]byte, error) {
	head, err := io.ReadAll(io.LimitReader(index, smallIndex))
	if err != nil || len(head) < smallIndex {
		return head, err
	}
	index = io.MultiReader(bytes.NewReader(head), index)
	if head[0] == '{' {
		var all struct{ Entries map[string]json.RawMessage }
		if err := json.NewDecoder(index).Decode(&all); err != nil {
			return nil, err
		}
		return fmt.Appendf(nil, `{"entries": {%q: %s}}`, name, all.Entries[name]), nil
	}
	text, within := []byte("entries:\n  \"\": []\n"), false
	lines := bufio.NewScanner(index)
	lines.Buffer(nil, smallIndex)
	for lines.Scan() {
		line := lines.Text()
		if content := strings.TrimSpace(line); content != "" && !strings.HasPrefix(line, "   ") && !strings.HasPrefix(line, "  -") {
			within = strings.HasPrefix(line, "  ") && strings.Trim(content, `"':`) == name
		}
		if within {
			text = append(append(text, line...), '\n')
		}
	}
	return text, lines.Err()
}

func (w *worker) pull(client *http.Client, reference, version string) ([]byte, error) {
	credential := func(context.Context, string) (auth.Credential, error) {
		return auth.Credential{Username: w.Access.Username, Password: w.Access.Password}, nil
	}
	if w.Access.DockerConfig != "" {
		store, err := credentials.NewMemoryStoreFromDockerConfig([]byte(w.Access.DockerConfig))
		if err != nil {
			return nil, errors.New("dockerRegistrySecret does not hold a valid .dockerconfigjson")
		}
		credential = credentials.Credential(store)
	}
	options := []registry.ClientOption{
		registry.ClientOptHTTPClient(client),
		registry.ClientOptAuthorizer(auth.Client{Client: client, Credential: credential, Cache: auth.NewCache()}),
	}
	if w.Spec.PlainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	remote, err := registry.NewClient(options...)
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(reference)
	if err != nil {
		return nil, err
	}
	_, address, err = remote.ValidateReference(reference, version, address)
	if err != nil {
		return nil, err
	}
	pulled, err := remote.Pull(address.Host + "/" + strings.TrimPrefix(address.Path, "/"))
	if err != nil {
		return nil, err
	}
	return pulled.Chart.Data, nil
}
