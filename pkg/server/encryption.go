package server

import (
	"context"
	"errors"
	"net/http"
	"os"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/lite/lite/pkg/admin"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/pkg/lifecycle"
)

// startEncryption returns what encrypts resources at rest, or nil.
func startEncryption(m *lifecycle.Manager, cfg config.Config, s store) (value.ResourceTransformers, error) {
	path, enable := encryption.Path(cfg.DataDir), cfg.Datastore.SecretsEncryption == config.EncryptAlways
	if own := cfg.OwnEncryption(); own != "" {
		// A shared store would bring the keyring back.
		if _, err := os.Stat(path); enable || err == nil && (s.sqlite != nil || !encryption.HeldBy(own, path)) {
			return nil, &config.Problems{Errors: []string{
				"kube-apiserver-arg encryption-provider-config cannot be used with lite's own encryption, which secrets-encryption or " +
					path + " turns on: use one of the two; " +
					"to change over, copy that file's providers to the end of yours, and on SQLite delete it",
			}}
		}
		serveEncryption(m, path, s, func(context.Context) error { return encryption.ErrOff })
		return nil, nil
	}
	if s.sharedKeys != nil {
		serveEncryption(m, path, s, s.sharedKeys.Rotate)
		return forSecrets(s.sharedKeys), nil
	}
	// Closing the store ends this, if the server stops meanwhile.
	keys, err := encryption.Open(context.Background(), path, s.sqlite, enable)
	if err != nil {
		return nil, err
	}
	serveEncryption(m, path, s, keys.Rotate)
	if keys == nil {
		return nil, nil
	}
	return forSecrets(keys), nil
}

func forSecrets(t value.Transformer) value.ResourceTransformers {
	return encryptionconfig.StaticTransformers{schema.GroupResource{Resource: "secrets"}: t}
}

func serveEncryption(m *lifecycle.Manager, path string, s store, rotate func(context.Context) error) {
	status := func(w http.ResponseWriter, r *http.Request) {
		status, err := encryption.Inspect(r.Context(), path, s.Store)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		admin.WriteJSON(w, status)
	}
	m.Routes.HandleFunc("GET "+encryption.StatusPath, status)
	m.Routes.HandleFunc("POST "+encryption.RotatePath, func(w http.ResponseWriter, r *http.Request) {
		switch err := rotate(r.Context()); {
		case errors.Is(err, encryption.ErrOff):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			m.Log.Info("rotated the key that encrypts Secrets")
			status(w, r)
		}
	})
}
