// Package cri stands between the kubelet and the runtimes, and asks them what lite needs beside the kubelet.
package cri

import (
	"context"
	"fmt"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/apimachinery/pkg/util/wait"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// MaxMessage is the kubelet's own limit.
	MaxMessage    = 16 << 20
	answerTimeout = 2 * time.Second
	askEvery      = 20 * time.Millisecond
	// With a window of a fixed size, no call is followed by a ping to measure the line.
	window = 1 << 20
)

// Client reconnects by itself.
type Client struct {
	Endpoint string
	Runtime  runtimeapi.RuntimeServiceClient
	Images   runtimeapi.ImageServiceClient
	conn     *grpc.ClientConn
}

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

// Dial does not wait for the runtime at endpoint, a unix:// URL.
func Dial(endpoint string) (*Client, error) {
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)), grpc.WithStaticStreamWindowSize(window),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: askEvery, Multiplier: 1.3, MaxDelay: time.Second}, MinConnectTimeout: answerTimeout,
		}))
	if err != nil {
		return nil, err
	}
	return &Client{endpoint, runtimeapi.NewRuntimeServiceClient(conn), runtimeapi.NewImageServiceClient(conn), conn}, nil
}

// Version names the runtime, if it answers.
func (c *Client) Version(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	v, err := c.Runtime.Version(ctx, &runtimeapi.VersionRequest{})
	if err != nil {
		return "", fmt.Errorf("the container runtime at %s does not answer: %w", c.Endpoint, err)
	}
	return v.RuntimeName + " " + v.RuntimeVersion, nil
}

// Await asks until the runtime answers, ctx ends, or giveUp returns an error.
func (c *Client) Await(ctx context.Context, giveUp func(cause error) error) error {
	var cause error
	pauses := wait.Backoff{Duration: askEvery, Factor: 1.125, Cap: time.Second, Steps: math.MaxInt}
	err := pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		_, cause = c.Version(ctx)
		if cause != nil {
			return false, giveUp(cause)
		}
		return true, nil
	})
	if wait.Interrupted(err) {
		return cause
	}
	return err
}
