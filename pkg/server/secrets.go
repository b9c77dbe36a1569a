package server

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	"k8s.io/apiserver/pkg/storage/value"

	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/datastore"
	"github.com/lite/lite/pkg/datastore/secrets"
)

// secretTransformers returns what encrypts resources at rest, or nil. It is
// called once the datastore is open.
func (s *server) secretTransformers() (value.ResourceTransformers, error) {
	path, enable := secrets.Path(s.cfg.DataDir), s.cfg.Datastore.SecretsEncryption
	if slices.ContainsFunc(s.cfg.APIServerArgs, func(arg config.Arg) bool { return arg.Name == "encryption-provider-config" }) {
		if _, err := os.Stat(path); err == nil || enable {
			return nil, &config.Problems{Errors: []string{
				"kube-apiserver-arg encryption-provider-config cannot be used with lite's own encryption, which secrets-encryption or " + path + " turns on: use one of the two",
			}}
		}
		s.serveSecrets(nil)
		return nil, nil
	}
	if s.sqlite == nil {
		s.serveSecrets(nil)
		fixed, err := secrets.Fixed(path)
		if fixed == nil {
			return nil, err
		}
		return forSecrets(fixed), nil
	}
	// Closing the store ends this, if the server stops meanwhile.
	encryption, err := secrets.Open(context.Background(), path, s.sqlite, enable)
	if err != nil {
		return nil, err
	}
	s.serveSecrets(encryption)
	if encryption == nil {
		return nil, nil
	}
	return forSecrets(encryption), nil
}

func forSecrets(t value.Transformer) value.ResourceTransformers {
	return encryptionconfig.StaticTransformers{schema.GroupResource{Resource: "secrets"}: t}
}

// serveSecrets takes nil if encryption is off, or its key cannot change.
func (s *server) serveSecrets(encryption *secrets.Encryption) {
	status := func(w http.ResponseWriter, r *http.Request) {
		status, err := secrets.Inspect(r.Context(), secrets.Path(s.cfg.DataDir), s.store)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		writeJSON(w, status)
	}
	s.own.HandleFunc("GET "+secrets.StatusPath, status)
	s.own.HandleFunc("POST "+secrets.RotatePath, func(w http.ResponseWriter, r *http.Request) {
		switch err := encryption.Rotate(r.Context()); {
		case s.sqlite == nil:
			http.Error(w, datastore.NotSQLite(s.cfg.Datastore.Endpoint.String()).Error(), http.StatusConflict)
		case errors.Is(err, secrets.ErrOff):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			s.log.Info("rotated the key that encrypts Secrets")
			status(w, r)
		}
	})
}
