// Package datastore tests the datastore, backups and the encryption of Secrets
// through the built binary.
package datastore

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/lite/lite/pkg/backup"
	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/test/harness"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configMaps(s *harness.Server) typedcorev1.ConfigMapInterface {
	return s.Client.CoreV1().ConfigMaps("default")
}

func configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func create(t *testing.T, s *harness.Server, name string) *corev1.ConfigMap {
	t.Helper()
	created, err := configMaps(s).Create(t.Context(), configMap(name), metav1.CreateOptions{})
	must(t, err)
	return created
}

// expect checks which ConfigMaps exist.
func expect(t *testing.T, s *harness.Server, want map[string]bool) {
	t.Helper()
	for name, exists := range want {
		if _, err := configMaps(s).Get(t.Context(), name, metav1.GetOptions{}); exists && err != nil ||
			!exists && !apierrors.IsNotFound(err) {
			t.Errorf("ConfigMap %s should exist: %v; got error %v", name, exists, err)
		}
	}
}

func manifest(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: default}\n", name)
}

// in runs a verb on a data directory.
func in(t *testing.T, dir datadir.Dir, args ...string) harness.Result {
	t.Helper()
	return harness.Lite(t, append(args, "--data-dir", string(dir))...)
}

func restore(t *testing.T, dir datadir.Dir, archive string) harness.Result {
	t.Helper()
	return in(t, dir, "restore", archive)
}

func takeBackup(t *testing.T, dir datadir.Dir, flags ...string) string {
	t.Helper()
	return strings.TrimSpace(in(t, dir, append([]string{"backup", "create"}, flags...)...).Expect(t, 0).Stdout)
}

func listBackups(t *testing.T, dir datadir.Dir) (list []backup.Entry) {
	t.Helper()
	must(t, json.Unmarshal([]byte(in(t, dir, "backup", "list", "-o", "json").Expect(t, 0).Stdout), &list))
	return list
}

func until(t *testing.T, what string, done func() bool) {
	t.Helper()
	harness.Eventually(t, what, func() error {
		if done() {
			return nil
		}
		return errors.New("not yet")
	})
}

func dirAt(elem ...string) datadir.Dir { return datadir.Dir(filepath.Join(elem...)) }

func verify(t *testing.T, file string) error {
	archive, err := backup.OpenFile(file, nil)
	if err != nil {
		return err
	}
	defer archive.Close()
	_, err = archive.Verify(t.Context())
	return err
}
