// Package s3 keeps streams in S3-compatible storage, cut where their content says, so that what has not changed is not sent again.
//
// Each server has a directory of its own, and touches no other:
//
//	FOLDER/CLUSTER/000012.json  an Index, which lists one stream's chunks in order
//	FOLDER/CLUSTER/chunks/ID    a piece of a stream, as the caller has packed it
//
// An index is written after its chunks, and deleted before them. It is not encrypted, as the device that prunes has no key to read with.
package s3

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	certutil "k8s.io/client-go/util/cert"

	"github.com/lite/lite/pkg/config"
)

// largestObject is that of an index of about a terabyte.
const largestObject = 64 << 20

// Bucket is a folder in one.
type Bucket struct {
	client    *minio.Client
	transport *http.Transport
	name      string
	folder    string
	timeout   time.Duration
}

// ParseURL puts the bucket and the folder of s3://BUCKET/FOLDER into settings.
func ParseURL(text string, settings config.S3) (_ config.S3, isURL bool) {
	rest, isURL := strings.CutPrefix(text, "s3://")
	settings.Bucket, settings.Folder, _ = strings.Cut(rest, "/")
	return settings, isURL
}

// URL is the opposite of ParseURL, for a directory in the folder.
func URL(settings config.S3, dir string) string {
	return "s3://" + path.Join(settings.Bucket, settings.Folder, dir)
}

// Open makes no request.
func Open(s config.S3) (*Bucket, error) {
	transport, err := minio.DefaultTransport(!s.Insecure)
	if err != nil {
		return nil, err
	}
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: s.SkipVerify}
	if s.CAFile != "" {
		if transport.TLSClientConfig.RootCAs, err = certutil.NewPool(s.CAFile); err != nil {
			return nil, fmt.Errorf("etcd-s3-endpoint-ca: %w", err)
		}
	}
	if proxy, err := url.Parse(s.Proxy); err == nil && s.Proxy != "" {
		transport.Proxy = http.ProxyURL(proxy)
	}
	keys := credentials.NewStaticV4(s.AccessKey, s.SecretKey, s.SessionToken)
	if s.AccessKey == "" {
		keys = credentials.NewEnvAWS()
	}
	client, err := minio.New(s.Endpoint, &minio.Options{
		Creds: keys, Secure: !s.Insecure, Region: s.Region, Transport: transport, MaxRetries: 4,
		BucketLookup: map[string]minio.BucketLookupType{"dns": minio.BucketLookupDNS, "path": minio.BucketLookupPath}[s.Lookup],
	})
	if err != nil {
		return nil, fmt.Errorf("etcd-s3-endpoint: %w", err)
	}
	return &Bucket{client, transport, s.Bucket, strings.Trim(path.Clean("/"+s.Folder), "/"), s.Timeout}, nil
}

// Close ends the connections.
func (b *Bucket) Close() { b.transport.CloseIdleConnections() }

func (b *Bucket) url(key string) string { return "s3://" + path.Join(b.name, key) }

// Error is one of the storage or the link, and says nothing of what is stored.
type Error struct {
	url string
	err error
}

func (e Error) Unwrap() error { return e.err }

func (e Error) Error() string {
	remedy := "check the link, and etcd-s3-endpoint"
	invalid, _ := errors.AsType[x509.CertificateInvalidError](e.err)
	switch code := minio.ToErrorResponse(e.err).Code; {
	case code == "RequestTimeTooSkewed" || invalid.Cert != nil && invalid.Reason == x509.Expired:
		remedy = "this machine's clock, at " + time.Now().UTC().Format(time.RFC3339) + ", may be wrong: set it"
	case code == "NoSuchBucket":
		remedy = "create the bucket, or mend etcd-s3-bucket"
	case code == "NoSuchKey":
		remedy = "something has deleted part of this backup: take another one, and give the bucket no rule that expires objects"
	case code == "AccessDenied" || code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch":
		remedy = "check etcd-s3-access-key and etcd-s3-secret-key, that they may list, get, put and delete there, and this machine's clock"
	case errors.As(e.err, new(*tls.CertificateVerificationError)):
		remedy = "give its authority in etcd-s3-endpoint-ca"
	case errors.Is(e.err, http.ErrSchemeMismatch) || errors.As(e.err, new(tls.RecordHeaderError)):
		remedy = "if it has only plain HTTP, set etcd-s3-insecure"
	case errors.Is(e.err, context.DeadlineExceeded):
		remedy = "check the link, or raise etcd-s3-timeout for a slow one"
	}
	cause := e.err
	if failed, ok := errors.AsType[*url.Error](cause); ok {
		cause = failed.Err
	}
	return fmt.Sprintf("%s: %s: %s", e.url, strings.TrimSuffix(cause.Error(), "."), remedy)
}

// do makes one request within the time limit.
func (b *Bucket) do(ctx context.Context, key string, request func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	if err := request(limited); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		return Error{b.url(key), err}
	}
	return nil
}

func (b *Bucket) put(ctx context.Context, key string, data []byte) error {
	return b.do(ctx, key, func(ctx context.Context) error {
		_, err := b.client.PutObject(ctx, b.name, key, bytes.NewReader(data), int64(len(data)),
			minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true})
		return err
	})
}

func (b *Bucket) get(ctx context.Context, key string) (data []byte, err error) {
	err = b.do(ctx, key, func(ctx context.Context) error {
		body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, key, minio.GetObjectOptions{})
		if err != nil {
			return err
		}
		data, err = io.ReadAll(io.LimitReader(body, largestObject))
		return errors.Join(err, body.Close())
	})
	return data, err
}

func (b *Bucket) remove(ctx context.Context, key string) error {
	return b.do(ctx, key, func(ctx context.Context) error {
		return b.client.RemoveObject(ctx, b.name, key, minio.RemoveObjectOptions{})
	})
}

// list names what is directly in a directory. The name of a directory ends in a slash.
func (b *Bucket) list(ctx context.Context, dir string) (names []string, err error) {
	prefix := strings.TrimPrefix(dir+"/", "/")
	err = b.do(ctx, dir, func(ctx context.Context) error {
		for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
			if object.Err != nil {
				return object.Err
			}
			names = append(names, strings.TrimPrefix(object.Key, prefix))
		}
		return ctx.Err() // the iterator ends without a word
	})
	return names, err
}

// isAnswer reports whether the storage has refused, which trying again does not change.
func isAnswer(err error) bool {
	answer, _ := errors.AsType[minio.ErrorResponse](err)
	return answer.StatusCode/100 == 4
}
