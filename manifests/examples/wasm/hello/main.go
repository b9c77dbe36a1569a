// Command hello is an HTTP service for a WebAssembly pod. lite runs it once for each request.
//
//	GOOS=wasip1 GOARCH=wasm go build -o hello.wasm main.go
package main

import (
	"cmp"
	"fmt"
	"log"
	"net/http"
	"net/http/cgi"
	"os"
)

func main() {
	http.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = fmt.Fprintf(w, "Hello, %s, from %s\n", cmp.Or(r.FormValue("name"), "world"), os.Getenv("HOSTNAME"))
	})
	if err := cgi.Serve(nil); err != nil {
		log.Fatal(err)
	}
}
