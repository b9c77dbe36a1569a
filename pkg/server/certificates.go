package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/lite/lite/pkg/atomicfile"
	"github.com/lite/lite/pkg/config"
	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/pki"
	"github.com/lite/lite/pkg/status"
)

// startCertificates makes or loads the cluster's keys, writes the kubeconfig, and keeps both current.
func startCertificates(m *lifecycle.Manager, cfg config.Config, keys pki.Files, addresses addresses, url string) error {
	m.Begin("certificates")
	keeper := &pki.Renewer{Files: keys, Hosts: addresses.servingHosts, Published: []string{cfg.DataDir.Kubeconfig(), cfg.WriteKubeconfig}}
	if err := keepCertificates(m, cfg, keeper, url); err != nil {
		return err
	}
	trustedByPods, err := os.ReadFile(keys.ServerCA.Cert)
	if err != nil {
		return err
	}
	m.Routes.HandleFunc("POST "+pki.RotatePath, func(w http.ResponseWriter, _ *http.Request) {
		if err := keeper.Rotate(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	m.AddCheck(func(_ context.Context, r *status.Report) (problems []string) {
		r.Certificates, problems = keeper.Report()
		if now, err := os.ReadFile(keys.ServerCA.Cert); err == nil && !bytes.Equal(now, trustedByPods) {
			problems = append(problems, keys.ServerCA.Cert+" has changed, and pods still trust the old one: restart lite")
		}
		return problems
	})
	m.Log.Info("keys are in place", "kubeconfig", cfg.WriteKubeconfig)
	return nil
}

// adminPortKeys are those of a role that has no API server.
func adminPortKeys(cfg config.Config) pki.Files {
	return pki.In(filepath.Join(cfg.DataDir.PKI(), "local"))
}

func keepCertificates(m *lifecycle.Manager, cfg config.Config, keeper *pki.Renewer, url string) error {
	keeper.Log, keeper.Publish = m.Log, func() error { return writeKubeconfigs(cfg, keeper.Files, url) }
	// On a full disk, the certificates of the last run serve until there is room.
	if err := keeper.Ensure(); errors.Is(err, syscall.ENOSPC) && len(pki.Problems(keeper.Files.Inspect(time.Now()))) == 0 {
		m.Log.Error("cannot renew the certificates", "err", err)
	} else if err != nil {
		return err
	}
	m.Go("certificates", keeper.Run)
	return nil
}

func writeKubeconfigs(cfg config.Config, keys pki.Files, url string) error {
	kubeconfig, err := keys.Kubeconfig(url)
	if err != nil {
		return err
	}
	// lite's verbs use the data directory's kubeconfig, wherever else one goes.
	own, mode := cfg.DataDir.Kubeconfig(), cfg.WriteKubeconfigMode
	exported := cfg.WriteKubeconfig != own
	if exported {
		mode = 0o600
	}
	if err := atomicfile.Write(own, kubeconfig, mode); err != nil {
		return fmt.Errorf("writing the kubeconfig: %w", err)
	}
	if exported {
		if err := pki.ExportKubeconfig(cfg.WriteKubeconfig, kubeconfig, cfg.WriteKubeconfigMode); err != nil {
			return fmt.Errorf("%w: pass another --write-kubeconfig", err)
		}
	}
	return nil
}
