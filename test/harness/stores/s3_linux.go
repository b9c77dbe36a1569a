package stores

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	h "github.com/lite/lite/test/harness"
)

// The keys of every S3, and its one bucket.
const AccessKey, SecretKey, Bucket = "device", "s3-secret-of-the-device", "backups"

// S3 is a SeaweedFS on loopback.
type S3 struct {
	Address string
	Client  *minio.Client
}

// CondaProgram finds one that scripts/test-setup.sh installs, or else looks on the PATH.
func CondaProgram(t testing.TB, name string) string {
	t.Helper()
	if path, err := exec.LookPath(filepath.Join(h.Root(), "bin/tools/conda/bin", name)); err == nil {
		return path
	}
	h.Require(t, name)
	return name
}

// StartS3 returns once it takes objects.
func StartS3(t testing.TB) *S3 {
	t.Helper()
	weed, dir := CondaProgram(t, "weed"), t.TempDir()
	identities := h.WriteFile(t, filepath.Join(dir, "s3.json"), fmt.Sprintf(
		`{"identities": [{"name": "device", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin"]}]}`,
		AccessKey, SecretKey))
	args := []string{
		"-logtostderr=false", "-stderrthreshold=ERROR", "-logdir=" + dir,
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=1024",
		"-volume.max=100", "-volume.preStopSeconds=0", "-s3", "-s3.config=" + identities, "-s3.port.iceberg=0",
	}
	s := &S3{}
	var taken []net.Listener
	for _, flag := range []string{"master", "volume", "filer", "s3"} {
		for _, suffix := range []string{".port", ".port.grpc"} {
			listener := h.Must(net.Listen("tcp", "127.0.0.1:0"))
			taken, args = append(taken, listener), append(args, fmt.Sprintf("-%s%s=%d", flag, suffix, listener.Addr().(*net.TCPAddr).Port))
			if flag+suffix == "s3.port" {
				s.Address = listener.Addr().String()
			}
		}
	}
	for _, listener := range taken {
		_ = listener.Close()
	}
	h.Launch(t, "", exec.Command(weed, args...))
	s.Client = h.Must(minio.New(s.Address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), MaxRetries: 1}))
	h.Eventually(t, "SeaweedFS", func() error {
		_ = s.Client.MakeBucket(t.Context(), Bucket, minio.MakeBucketOptions{}) // an earlier try may have
		return s.Put(t.Context(), "README")
	})
	return s
}

// Put stores an object that is not lite's.
func (s *S3) Put(ctx context.Context, key string) error {
	_, err := s.Client.PutObject(ctx, Bucket, key, strings.NewReader(key), int64(len(key)), minio.PutObjectOptions{})
	return err
}

// Keys lists the objects under a prefix.
func (s *S3) Keys(t testing.TB, prefix string) (keys []string) {
	t.Helper()
	for object := range s.Client.ListObjectsIter(t.Context(), Bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		if object.Err != nil {
			t.Fatal(object.Err)
		}
		keys = append(keys, object.Key)
	}
	return keys
}

// Reach are the flags with which lite gets to an S3 at an address.
func Reach(address string) []string {
	return []string{
		"--etcd-s3-endpoint=" + address, "--etcd-s3-insecure", "--etcd-s3-access-key=" + AccessKey, "--etcd-s3-secret-key=" + SecretKey,
	}
}
