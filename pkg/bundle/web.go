package bundle

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/lite/lite/pkg/oci/registries"
)

// web is an archive on a web server.
type web struct {
	Options
	url *url.URL
	// digest is that of the archive when it last had this version.
	digest  string
	version Version
	// oversize is set if that version was too large to have a digest.
	oversize bool
}

func (w *web) Poll(ctx context.Context, fresh bool) (Offer, error) {
	a := &archive{digest: digest.Digest(w.digest), version: w.version, scratch: w.Scratch, signature: w.signature}
	a.open = func(ctx context.Context) (io.ReadCloser, error) {
		response, err := w.get(ctx, w.url, Version{})
		if err != nil {
			return nil, err
		}
		return response.Body, nil
	}
	since := w.version
	if fresh {
		since = Version{}
	}
	response, err := w.get(ctx, w.url, since)
	if err != nil {
		return nil, withRemedy(err)
	}
	defer func() { _ = response.Body.Close() }()
	switch {
	case response.StatusCode == http.StatusNotModified && w.oversize, response.ContentLength > MaxPacked:
		return nil, errTooLarge
	case response.StatusCode == http.StatusNotModified:
		return a, nil
	}
	a.version = versionOf(response.Header)
	// What may well be the same again is only hashed, which spares the flash.
	err = a.read(response.Body, w.digest == "" || a.version != w.version)
	if err == nil || IsRefusal(err) {
		w.digest, w.version, w.oversize = a.Digest(), a.version, err != nil
	}
	return a, err
}

// versionOf leaves out a date so recent that the file could change again without changing it.
func versionOf(header http.Header) Version {
	v := Version{header.Get("ETag"), header.Get("Last-Modified")}
	modified, _ := http.ParseTime(v.LastModified)
	if now, err := http.ParseTime(header.Get("Date")); err == nil && now.Sub(modified) < 2*time.Second || v.ETag != "" {
		v.LastModified = ""
	}
	return v
}

func (w *web) signature(ctx context.Context) ([]byte, error) {
	u := *w.url
	u.Path, u.RawPath = u.Path+SignatureSuffix, ""
	response, err := w.get(ctx, &u, Version{})
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	return io.ReadAll(io.LimitReader(response.Body, maxDocument))
}

// get returns an answer of 200, or of 304 if since is set.
func (w *web) get(ctx context.Context, u *url.URL, since Version) (*http.Response, error) {
	client, err := w.Registries.WebClient(u.Host, !w.PlainHTTP)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	if since.ETag != "" {
		request.Header.Set("If-None-Match", since.ETag)
	} else if since.LastModified != "" {
		request.Header.Set("If-Modified-Since", since.LastModified)
	}
	response, err := send(ctx, client.Do, request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusNotModified && since != (Version{}) {
		return response, nil
	}
	_ = response.Body.Close()
	return nil, registries.Answer{Code: response.StatusCode}
}

// stallTimeout ends a request that has brought nothing for so long. A slow link may take as long as it needs.
const stallTimeout = 2 * time.Minute

var errStalled = errors.New("nothing has arrived for " + stallTimeout.String())

// send makes a request whose errors have no URL, as that may hold a secret.
func send(ctx context.Context, do func(*http.Request) (*http.Response, error), request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	response, err := do(request.WithContext(ctx))
	if err != nil {
		cancel(nil)
		if failed, ok := err.(*url.Error); ok {
			err = failed.Err
		}
		return nil, err
	}
	response.Body = &watchedBody{response.Body, time.AfterFunc(stallTimeout, func() { cancel(errStalled) }), cancel}
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	stall  *time.Timer
	cancel context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.stall.Reset(stallTimeout)
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	b.stall.Stop()
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
