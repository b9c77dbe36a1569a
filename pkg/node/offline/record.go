package offline

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"
)

// record leaves the response as good as unread. What it cannot decode is the client's to complain of.
func (t *Transport) record(c call, response *http.Response) error {
	switch c.verb {
	case stream, follow:
		t.recordWatch(c, response)
	case list, token:
		data, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return err
		}
		response.Body = io.NopCloser(bytes.NewReader(data))
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
		if issued, ok := object.(*authenticationv1.TokenRequest); ok {
			t.putToken(c.object, issued)
		} else if err == nil && meta.IsListType(object) {
			t.recordPage(c, object)
		}
	}
	return nil
}

func (t *Transport) recordPage(c call, page runtime.Object) {
	t.mu.Lock()
	objects := t.paging[c.ID]
	delete(t.paging, c.ID)
	t.mu.Unlock()
	if !c.continued {
		objects = files{}
	} else if objects == nil {
		return
	}
	_ = meta.EachListItem(page, func(object runtime.Object) error {
		objects.put(object, t.Node)
		return nil
	})
	if page.(metav1.ListInterface).GetContinue() == "" {
		t.replace(c.of(page, ""), objects)
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.paging[c.ID] = objects
}

// of completes the query from an object that has come for it.
func (c call) of(object runtime.Object, suffix string) query {
	if kinds, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
		c.APIVersion, c.Kind = kinds[0].GroupVersion().String(), kinds[0].Kind+suffix
	}
	return c.query
}

func (t *Transport) recordWatch(c call, response *http.Response) {
	media, parameters, _ := mime.ParseMediaType(response.Header.Get("Content-Type")) // no decoder is found for a bad one
	negotiator := runtime.NewClientNegotiator(scheme.Codecs.WithoutConversion(), schema.GroupVersion{})
	objects, events, framer, err := negotiator.StreamDecoder(media, parameters)
	if err != nil {
		return
	}
	body, w := response.Body, &watchBody{call: c, store: t.store, rest: response.Body}
	if c.verb == stream {
		w.initial = files{}
	}
	frames := framer.NewFrameReader(io.NopCloser(io.TeeReader(body, &w.unread)))
	w.decoder = restwatch.NewDecoder(streaming.NewDecoder(frames, events), objects)
	t.watching(c.query, +1)
	response.Body = closer{w, sync.OnceValue(func() error {
		t.watching(c.query, -1)
		return body.Close()
	})}
}

// watchBody decodes events as its client asks for their bytes, and so needs no goroutine.
type watchBody struct {
	call
	store *store
	// decoder is nil once it has failed, after which the client reads rest by itself.
	decoder *restwatch.Decoder
	rest    io.Reader
	unread  bytes.Buffer
	// initial collects the objects that a stream starts with.
	initial files
}

func (w *watchBody) Read(p []byte) (int, error) {
	for w.unread.Len() == 0 && w.decoder != nil {
		if kind, object, err := w.decoder.Decode(); err != nil {
			w.decoder = nil
		} else {
			w.note(kind, object)
		}
	}
	if w.unread.Len() > 0 {
		return w.unread.Read(p)
	}
	return w.rest.Read(p)
}

func (w *watchBody) note(kind watch.EventType, object runtime.Object) {
	described, ok := object.(metav1.Object)
	switch {
	case !ok:
	case kind == watch.Bookmark:
		if w.initial != nil && described.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true" {
			w.store.replace(w.of(object, "List"), w.initial)
			w.initial = nil
		}
	case w.initial != nil && kind == watch.Deleted:
		delete(w.initial, fileOf(described.GetNamespace(), described.GetName()))
	case w.initial != nil:
		w.initial.put(object, w.store.Node)
	case kind == watch.Deleted:
		w.store.update(w.query, files{fileOf(described.GetNamespace(), described.GetName()): nil})
	default:
		changed := files{}
		changed.put(object, w.store.Node)
		w.store.update(w.query, changed)
	}
}
