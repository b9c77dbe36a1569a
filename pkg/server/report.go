package server

import (
	"context"
	"mime"
	"net/http"

	"github.com/lite/lite/pkg/lifecycle"
	"github.com/lite/lite/pkg/report"
)

func newReports(_ context.Context, env serverEnv) (lifecycle.Service, error) {
	return lifecycle.Service{Routes: func(mux *http.ServeMux) {
		mux.HandleFunc("GET "+report.Path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/gzip")
			w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": report.FileName()}))
			archive := report.Report{
				Config: env.Config, Status: env.Status(r.Context()), Cluster: report.API{Client: env.Clients.Admin("report")},
			}
			_ = archive.Write(r.Context(), w) // the caller has gone
		})
	}}, nil
}
