package datastore

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/lite/lite/pkg/datadir"
	"github.com/lite/lite/pkg/datastore/encryption"
	"github.com/lite/lite/test/harness"
)

func onDisk(dir datadir.Dir, text string) bool {
	db, _ := os.ReadFile(dir.Join("db", "state.db"))
	wal, _ := os.ReadFile(dir.Join("db", "state.db-wal"))
	return bytes.Contains(append(db, wal...), []byte(text))
}

func secretsEncrypt(t *testing.T, dir datadir.Dir, verb string) (status encryption.Status) {
	t.Helper()
	must(t, json.Unmarshal([]byte(in(t, dir, "secrets-encrypt", verb, "-o", "json").Expect(t, 0).Stdout), &status))
	return status
}

func TestSecretsEncryption(t *testing.T) {
	s := harness.Start(t, "--secrets-encryption=false")
	s.Kubectl(t, "create", "secret", "generic", "early", "--from-literal=password=correct-horse")
	s.Lite(t, "secrets-encrypt", "status").Expect(t, 0, "off", "Secrets: 1")
	s.Lite(t, "secrets-encrypt", "rotate").Expect(t, 1, "--secrets-encryption")
	s.Stop(t)
	if !onDisk(s.Dir, "correct-horse") {
		t.Fatal("the test cannot see plain text")
	}

	// A cluster that exists keeps what it has.
	s = harness.StartIn(t, s.Dir)
	s.Lite(t, "secrets-encrypt", "status").Expect(t, 0, "off")
	s.Stop(t)

	s = harness.StartIn(t, s.Dir, "--secrets-encryption")
	s.Kubectl(t, "create", "secret", "generic", "late", "--from-literal=password=correct-horse")
	before := secretsEncrypt(t, s.Dir, "status")
	if onDisk(s.Dir, "correct-horse") || before.Plaintext != 0 || before.Keys[0].Secrets != 2 {
		t.Errorf("plain text is left: %+v", before)
	}

	client := s.Client.CoreV1().Secrets("default")
	w := harness.Must(client.Watch(t.Context(), metav1.ListOptions{
		ResourceVersion: harness.Must(client.List(t.Context(), metav1.ListOptions{})).ResourceVersion,
	}))
	defer w.Stop()
	after := secretsEncrypt(t, s.Dir, "rotate")
	if after.Keys[0].Secrets != 2 || after.Keys[1] != (encryption.KeyStatus{Name: before.Keys[0].Name}) ||
		onDisk(s.Dir, before.Keys[0].Name) {
		t.Errorf("after the rotation: %+v", after)
	}
	for range 2 {
		if e := <-w.ResultChan(); e.Type != watch.Modified || string(e.Object.(*corev1.Secret).Data["password"]) != "correct-horse" {
			t.Errorf("a watch across the rotation gets %v", e)
		}
	}
	s.Kill()

	// It stays on without the flag, and the retired key goes.
	s = harness.StartIn(t, s.Dir)
	s.KubectlShows(t, "Y29ycmVjdC1ob3JzZQ==", "get", "secret", "early", "-o", "yaml")
	if status := secretsEncrypt(t, s.Dir, "status"); len(status.Keys) != 1 || status.Keys[0] != after.Keys[0] {
		t.Errorf("after a restart: %+v", status)
	}
	s.Stop(t)

	own := "--kube-apiserver-arg=encryption-provider-config=" + encryption.Path(s.Dir)
	harness.Run(t, harness.ServerCommand(t, s.Dir, own)).Expect(t, 2, "use one of the two")
	moved := s.Dir.Join("my-encryption.json")
	must(t, os.Rename(encryption.Path(s.Dir), moved))
	harness.Run(t, harness.ServerCommand(t, s.Dir, "--secrets-encryption")).Expect(t, 1, encryption.FileName+" is missing")

	// The keyring is in upstream's format, so upstream's own loader can take over.
	s = harness.StartIn(t, s.Dir, "--kube-apiserver-arg=encryption-provider-config="+moved)
	s.KubectlShows(t, "Y29ycmVjdC1ob3JzZQ==", "get", "secret", "late", "-o", "yaml")
}

func TestANewClusterEncryptsSecrets(t *testing.T) {
	s := harness.Start(t)
	s.Kubectl(t, "create", "secret", "generic", "hidden", "--from-literal=password=correct-horse")
	file := filepath.Join(t.TempDir(), "backup")
	s.Lite(t, "backup", "create", "-o", file).Expect(t, 0)
	s.Stop(t)
	if onDisk(s.Dir, "correct-horse") {
		t.Error("the database has it in plain text")
	}
	elsewhere := harness.NewDir(t)
	in(t, elsewhere, "restore", file).Expect(t, 0)
	harness.StartIn(t, elsewhere).KubectlShows(t, "Y29ycmVjdC1ob3JzZQ==", "get", "secret", "hidden", "-o", "yaml")
}
