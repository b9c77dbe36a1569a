package etcdapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/k3s-io/kine/pkg/server"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

// answerBytes is about the most that one answer holds. kine bounds its answers by count alone.
const answerBytes = 1 << 20

var errFull = errors.New("the answer is full")

// Range may give fewer keys than a request's limit, and then says that there are more.
func (s *service) Range(ctx context.Context, r *pb.RangeRequest) (*pb.RangeResponse, error) {
	if r.Limit <= 0 || !isPlainRange(r) {
		response, err := s.KVServerBridge.Range(ctx, r)
		return response, Unquiet(err)
	}
	return s.scan(ctx, r, func([]*mvccpb.KeyValue) error { return errFull })
}

// RangeStream replaces kine's, which also returns a key too many, and no sign that more follow, when that key begins a message.
func (s *service) RangeStream(r *pb.RangeRequest, stream pb.KV_RangeStreamServer) error {
	var last *pb.RangeResponse
	var err error
	if isPlainRange(r) {
		last, err = s.scan(stream.Context(), r, func(kvs []*mvccpb.KeyValue) error {
			return stream.Send(&pb.RangeStreamResponse{RangeResponse: &pb.RangeResponse{Kvs: kvs}})
		})
	} else {
		last, err = s.Range(stream.Context(), r)
	}
	if err != nil {
		return err
	}
	return stream.Send(&pb.RangeStreamResponse{RangeResponse: last})
}

// isPlainRange leaves single keys, counts, and the options that kine refuses, to kine.
func isPlainRange(r *pb.RangeRequest) bool {
	return len(r.RangeEnd) > 0 && !r.CountOnly && r.SortOrder == 0 && r.SortTarget == 0 && !r.Serializable &&
		r.MinModRevision == 0 && r.MaxModRevision == 0 && r.MinCreateRevision == 0 && r.MaxCreateRevision == 0
}

// scan hands every full answer but the last to flush. If that returns errFull, the answer is the last after all.
func (s *service) scan(ctx context.Context, r *pb.RangeRequest, flush func([]*mvccpb.KeyValue) error) (*pb.RangeResponse, error) {
	keys, limit := Range(string(r.Key), string(r.RangeEnd)), int64(0)
	if r.Limit > 0 {
		limit = r.Limit + 1 // to see whether there are more
	}
	last, size := &pb.RangeResponse{}, 0
	// Only the backend knows the latest revision: PostgreSQL's may be ahead of what has been published here.
	current, err := s.store.Scan(ctx, keys, r.Revision, limit, r.KeysOnly, func(kv *server.KeyValue) error {
		if r.Limit > 0 && last.Count == r.Limit {
			return errFull
		}
		if size >= answerBytes {
			if err := flush(last.Kvs); err != nil {
				return err
			}
			last.Kvs, size = nil, 0
		}
		last.Kvs, size = append(last.Kvs, etcdKV(kv)), size+len(kv.Key)+len(kv.Value)
		last.Count++
		return nil
	})
	last.Header = header(max(current, r.Revision))
	if errors.Is(err, errFull) {
		last.More = true
		_, last.Count, err = s.store.backend.Count(ctx, keys.Start, keys.End, cmp.Or(r.Revision, current))
	}
	if err != nil {
		return nil, Unquiet(err)
	}
	return last, nil
}
