// Command shop is a database of numbers with the argument db, and with web the application in front of that.
package main

import (
	"database/sql"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "modernc.org/sqlite"
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	switch os.Args[1] {
	case "db":
		serveNumbers()
		go func() { log.Fatal(http.ListenAndServe(":81", nil)) }() // only the policy keeps this port private
	case "web":
		proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "db.shop"})
		proxy.Transport = &http.Transport{DisableKeepAlives: true} // so each request needs DNS, the Service and the policy
		http.Handle("/", proxy)
		http.HandleFunc("GET /private", tryPrivatePort)
	default:
		log.Fatal("this release is broken")
	}
	go func() { log.Fatal(http.ListenAndServe(":80", nil)) }()
	<-stop
}

func tryPrivatePort(w http.ResponseWriter, _ *http.Request) {
	conn, err := net.DialTimeout("tcp", "db.shop:81", time.Second)
	if err != nil {
		_, _ = fmt.Fprint(w, err)
		return
	}
	_ = conn.Close()
	_, _ = fmt.Fprint(w, "open")
}

func serveNumbers() {
	db, err := sql.Open("sqlite", "/data/numbers.db?_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)")
	if err == nil {
		db.SetMaxOpenConns(1)
		_, err = db.Exec(`CREATE TABLE IF NOT EXISTS numbers (n INTEGER PRIMARY KEY)`)
	}
	if err != nil {
		log.Fatal(err)
	}
	// A database that cannot write exits, as PostgreSQL does.
	http.HandleFunc("POST /{n}", func(_ http.ResponseWriter, r *http.Request) {
		if _, err := db.Exec(`INSERT OR IGNORE INTO numbers VALUES (?)`, r.PathValue("n")); err != nil {
			log.Fatal(err)
		}
	})
	http.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		var all string
		if err := db.QueryRow(`SELECT json_group_array(n) FROM numbers`).Scan(&all); err != nil {
			log.Fatal(err)
		}
		_, _ = fmt.Fprint(w, all)
	})
}
