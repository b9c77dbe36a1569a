package bundle

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	memory "github.com/google/go-containerregistry/pkg/registry"
	"github.com/opencontainers/go-digest"

	"github.com/lite/lite/pkg/oci/registries"
	"github.com/lite/lite/pkg/signing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newKey(t *testing.T) (*signing.Signer, signing.Keys) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	dir := writeFiles(t, map[string]string{
		"key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})),
		"pub": string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(key.Public()))})),
	})
	return must(signing.ReadSigner(dir+"/key", nil)), must(signing.ReadKeys([]string{dir + "/pub"}))
}

func writeFiles(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		if err := cmp.Or(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700), os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

var testInfo = Info{Created: time.Unix(1e9, 0).UTC(), Revision: "v1", Rollout: 30}

func pack(t *testing.T, text string) []byte {
	var packed bytes.Buffer
	if err := Pack(&packed, writeFiles(t, map[string]string{"a/b.yaml": text}), testInfo); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

// fetch returns the text of the file that pack has packed.
func fetch(t *testing.T, origin Origin, keys signing.Keys) (Info, string, error) {
	offer, err := origin.Poll(t.Context(), false)
	if err != nil {
		return Info{}, "", err
	}
	defer offer.Close()
	dir := t.TempDir()
	info, err := offer.Describe(t.Context(), keys)
	if err == nil {
		err = offer.Unpack(t.Context(), dir)
	}
	text, _ := os.ReadFile(filepath.Join(dir, "a/b.yaml"))
	return info, string(text), err
}

func wantError(t *testing.T, what string, err error, phrase string, refusal bool) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) || IsRefusal(err) != refusal {
		t.Errorf("%s: got %v (a refusal: %v), want %q (%v)", what, err, IsRefusal(err), phrase, refusal)
	}
}

func tarOf(headers ...tar.Header) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		_ = w.WriteHeader(&h)
		_, _ = w.Write(make([]byte, h.Size))
	}
	_ = w.Close()
	return out.Bytes()
}

func TestUnpackRefuses(t *testing.T) {
	whole, two := pack(t, "x"), tarOf(tar.Header{Name: "a", Size: 1}, tar.Header{Name: "b", Size: 1})
	for name, c := range map[string]struct {
		archive []byte
		want    string
	}{
		"a parent":            {tarOf(tar.Header{Name: "a/../../x"}), "leads out"},
		"an absolute path":    {tarOf(tar.Header{Name: "/x"}), "leads out"},
		"a link":              {tarOf(tar.Header{Name: "x", Typeflag: tar.TypeSymlink, Linkname: ".."}), "is a link"},
		"a hard link":         {tarOf(tar.Header{Name: "x", Typeflag: tar.TypeLink, Linkname: "../y"}), "is a link"},
		"a file twice":        {tarOf(tar.Header{Name: "x"}, tar.Header{Name: "./x"}), "twice"},
		"too many entries":    {tarOf(slices.Repeat([]tar.Header{{Name: "d/", Typeflag: tar.TypeDir}}, MaxFiles+1)...), "more than the 10000"},
		"no checksum":         {whole[:len(whole)-4], "not a whole tar"},
		"cut between entries": {two[:1024], "not a whole tar"},
		"nothing":             {nil, "not a whole tar"},
	} {
		wantError(t, name, Unpack(bytes.NewReader(c.archive), t.TempDir()), c.want, true)
	}
	nearlyFull := &unpacker{dir: t.TempDir(), size: MaxUnpacked - 1}
	wantError(t, "too large", nearlyFull.archive(bytes.NewReader(two)), "larger than the 256 MiB", true)
	wantError(t, "no manifest", CheckContents(writeFiles(t, map[string]string{"README.md": "", ".git/a.yaml": ""})), "holds no manifest", true)
	wantError(t, "no module", CheckContents(writeFiles(t, map[string]string{"a.wasm": "<html>"})), "a.wasm", true)
}

func TestPackTakesOnlyTheHiddenFilesThatAreUsed(t *testing.T) {
	t.Chdir(writeFiles(t, map[string]string{
		".git/config": "", ".env": "A=b", "k/.env": "A=b", "k/kustomization.yaml": "secretGenerator: [{name: a, envs: [.env]}]",
	}))
	var packed bytes.Buffer
	if err := Pack(&packed, ".", testInfo); err != nil {
		t.Fatal(err)
	}
	var names []string
	for entries := tar.NewReader(must(gzip.NewReader(&packed))); ; {
		header, err := entries.Next()
		if err != nil {
			break
		}
		names = append(names, header.Name)
	}
	if want := []string{infoFile, "k/.env", "k/kustomization.yaml"}; !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
	wantError(t, "a key", Pack(io.Discard, writeFiles(t, map[string]string{"key.txt": "# x\nAGE-SECRET-KEY-1"}), testInfo), "private key", false)
}

// server counts requests, and lets a test answer in its place.
type server struct {
	*httptest.Server
	requests atomic.Int32
	instead  atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func serve(t *testing.T, handler http.Handler) *server {
	s := &server{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		if instead := s.instead.Load(); instead == nil || !(*instead)(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *server) answer(suffix string, how func(http.ResponseWriter)) {
	s.instead.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, suffix) {
			how(w)
		}
		return strings.HasSuffix(r.URL.Path, suffix)
	}))
}

func portal(w http.ResponseWriter) { _, _ = io.WriteString(w, "<!DOCTYPE html><p>Log in") }

func cut(content []byte) func(http.ResponseWriter) {
	return func(w http.ResponseWriter) {
		w.Header().Set("Content-Length", strconv.Itoa(len(content)))
		_, _ = w.Write(content[:len(content)/2])
	}
}

func TestARegistry(t *testing.T) {
	s := serve(t, memory.New(memory.Logger(log.New(io.Discard, "", 0))))
	address := "oci://" + s.Listener.Addr().String() + "/site:stable"
	signer, keys := newKey(t)
	_, others := newKey(t)
	packed, to := pack(t, "one"), must(NewDestination(address, registries.Source{}, false))
	origin := must(NewOrigin(address, Options{PlainHTTP: true}))
	_, _, err := fetch(t, origin, keys)
	wantError(t, "nothing there", err, "404", false)

	must(to.Put(t.Context(), packed, testInfo, nil))
	_, _, err = fetch(t, origin, keys)
	wantError(t, "unsigned", err, "is not signed", false)
	_, _, err = fetch(t, must(NewOrigin(address, Options{})), nil)
	wantError(t, "unsigned plain HTTP", err, "only signed bundles over plain HTTP", false)

	want := testInfo
	want.Digest, want.SignedBy = must(to.Put(t.Context(), packed, testInfo, signer)), keys[0].ID
	if info, text, err := fetch(t, origin, append(others, keys...)); err != nil || text != "one" || info != want {
		t.Errorf("got %+v, %q, %v", info, text, err)
	}
	if latest := must(to.Latest(t.Context())); !latest.Equal(testInfo.Created) {
		t.Errorf("the latest is of %v", latest)
	}
	before := s.requests.Load()
	if must(origin.Poll(t.Context(), false)).Close(); s.requests.Load() != before+1 {
		t.Errorf("a poll takes %d requests", s.requests.Load()-before)
	}
	_, _, err = fetch(t, origin, others)
	wantError(t, "another key", err, "does not verify", false)

	layer := fmt.Sprintf("%x", signing.Sum(packed))
	s.answer(layer, cut(packed))
	_, _, err = fetch(t, origin, keys)
	wantError(t, "cut", err, "broke off", false)
	s.answer(layer, func(w http.ResponseWriter) { _, _ = w.Write(append(pack(t, "two"), make([]byte, 100)...)) })
	_, _, err = fetch(t, origin, keys)
	wantError(t, "another layer", err, "has another digest", false)
	s.answer("", portal)
	_, _, err = fetch(t, origin, keys)
	wantError(t, "a portal", err, "web page", false)

	// The signature of one bundle, under the name of another's.
	s.instead.Store(nil)
	signed := must(origin.Poll(t.Context(), false)).(*artifact)
	signature := must(signed.document(t.Context(), "manifests/"+tagOf(signed.digest)+SignatureSuffix))
	must(to.Put(t.Context(), pack(t, "two"), testInfo, nil))
	s.answer(SignatureSuffix, func(w http.ResponseWriter) { _, _ = w.Write(signature) })
	_, _, err = fetch(t, origin, keys)
	wantError(t, "another's signature", err, "does not verify", false)

	s.instead.Store(nil)
	earlier := must(origin.(Keeper).Recall(want.Digest))
	defer earlier.Close()
	if info, err := earlier.Describe(t.Context(), keys); info != want {
		t.Errorf("after the tag has moved: got %+v, %v", info, err)
	}
}

func TestPushTakesTheLoginOfDocker(t *testing.T) {
	s := serve(t, memory.New(memory.Logger(log.New(io.Discard, "", 0))))
	s.instead.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		if _, password, _ := r.BasicAuth(); password == "pw" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="r"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}))
	host := s.Listener.Addr().String()
	for logins, want := range map[string]string{
		`{"auths": {"` + host + `": {"auth": "dTpwdw=="}}}`: "<nil>", `{"auths": {"other": {}}}`: "run `docker login`", "{": "config.json",
	} {
		t.Setenv("DOCKER_CONFIG", writeFiles(t, map[string]string{"config.json": logins}))
		_, err := must(NewDestination("oci://"+host+"/site:stable", registries.Source{}, false)).Put(t.Context(), pack(t, ""), testInfo, nil)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", logins, err, want)
		}
	}
}

func TestAWebServer(t *testing.T) {
	dir := t.TempDir()
	s, file := serve(t, http.FileServer(http.Dir(dir))), filepath.Join(dir, "site.tar.gz")
	signer, keys := newKey(t)
	packed := pack(t, "one")
	must(fileDestination(file).Put(t.Context(), packed, testInfo, signer))
	if err := os.Chtimes(file, testInfo.Created, testInfo.Created); err != nil {
		t.Fatal(err)
	}
	open := func(known Info) Origin {
		return must(NewOrigin(s.URL+"/site.tar.gz?token=hunter2", Options{PlainHTTP: true, Scratch: t.TempDir(), Known: known}))
	}
	info, text, err := fetch(t, open(Info{}), keys)
	if err != nil || text != "one" || info.Rollout != 30 || info.SignedBy != keys[0].ID || !info.Created.Equal(testInfo.Created) {
		t.Fatalf("got %+v, %q, %v", info, text, err)
	}
	// After a restart too, a poll downloads nothing, and even one that must writes nothing.
	s.instead.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("If-Modified-Since") == "" {
			t.Error("the poll is not conditional")
		}
		return false
	}))
	for _, fresh := range []bool{false, true} {
		if offer := must(open(info).Poll(t.Context(), fresh)); offer.Digest() != info.Digest || offer.(*archive).copy != nil {
			t.Errorf("fresh=%v: got %+v", fresh, offer)
		}
		s.instead.Store(nil)
	}
	for phrase, how := range map[string]func(http.ResponseWriter){
		"web page": portal, "broke off": cut(packed), "404": func(w http.ResponseWriter) { w.WriteHeader(http.StatusNotFound) },
		"check its password": func(w http.ResponseWriter) { w.WriteHeader(http.StatusUnauthorized) },
		"does not verify":    func(w http.ResponseWriter) { _, _ = w.Write(pack(t, "two")) },
	} {
		s.answer(".gz", how)
		_, _, err = fetch(t, open(Info{}), keys)
		wantError(t, phrase, err, phrase, false)
	}
	s.answer(".gz", func(w http.ResponseWriter) { w.Header().Set("Content-Length", strconv.Itoa(MaxPacked+1)) })
	_, _, err = fetch(t, open(Info{}), keys)
	wantError(t, "too large", err, "larger than the 128 MiB", true)
	s.Close()
	if _, _, err = fetch(t, open(Info{}), keys); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("with no server: %v", err)
	}
}

func TestAnUnsignedBundleFollowsNoRedirectToPlainHTTP(t *testing.T) {
	plain := serve(t, http.NotFoundHandler())
	secure := httptest.NewTLSServer(http.RedirectHandler(plain.URL, http.StatusFound))
	defer secure.Close()
	dir := writeFiles(t, map[string]string{"ca": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))})
	hosts := writeFiles(t, map[string]string{"r.yaml": fmt.Sprintf("configs: {%q: {tls: {ca_file: %s/ca}}}", secure.Listener.Addr(), dir)})
	_, _, err := fetch(t, must(NewOrigin(secure.URL, Options{Registries: registries.Source{File: hosts + "/r.yaml"}})), nil)
	if wantError(t, "a redirect", err, "only signed bundles", false); plain.requests.Load() > 0 {
		t.Error("it was followed")
	}
	_, _, err = fetch(t, must(NewOrigin(secure.URL, Options{})), nil)
	wantError(t, "no CA", err, "ca_file", false)
}

// The files of testdata are from cosign 3.0.4: generate-key-pair with the password pw, sign-blob of site.tar.gz, and sign.
func TestWhatCosignWrites(t *testing.T) {
	keys := must(signing.ReadKeys([]string{"testdata/cosign.pub"}))
	if info, text, err := fetch(t, must(NewOrigin("testdata/site.tar.gz", Options{Scratch: t.TempDir()})), keys); err != nil ||
		text != "# one\n" || info.Created.Year() != 2020 || info.Rollout != 100 {
		t.Errorf("sign-blob: got %+v, %q, %v", info, text, err)
	}

	var bundle struct{ DSSEEnvelope envelope }
	if err := json.Unmarshal(must(os.ReadFile("testdata/referrer.json")), &bundle); err != nil {
		t.Fatal(err)
	}
	signed := "sha256:" + regexp.MustCompile(`[0-9a-f]{64}`).FindString(string(bundle.DSSEEnvelope.Payload))
	if e := bundle.DSSEEnvelope; e.signer(keys, digest.Digest(signed)) == "" || e.signer(keys, digest.FromString("other")) != "" {
		t.Error("sign: it must verify for its own digest, and no other")
	}

	password := func(text string) func() ([]byte, error) { return func() ([]byte, error) { return []byte(text), nil } }
	signature := must(must(signing.ReadSigner("testdata/cosign.key", password("pw"))).Sign(signing.Sum(nil)))
	if keys.Verify(signing.Sum(nil), signing.Decode([]byte(signature))) == "" {
		t.Error("the keys are no pair")
	}
	_, err := signing.ReadSigner("testdata/cosign.key", password("no"))
	wantError(t, "a wrong password", err, "password is wrong", false)
	_, err = signing.ReadKeys([]string{"testdata/cosign.key"})
	wantError(t, "the wrong half", err, "is a private key", false)
}

func TestAPushToAMissingDirectoryNamesIt(t *testing.T) {
	stick := filepath.Join(t.TempDir(), "stick")
	_, err := fileDestination(filepath.Join(stick, "site.tar.gz")).Latest(t.Context())
	wantError(t, "a missing directory", err, stick+": no such file or directory: make that directory", false)
}
