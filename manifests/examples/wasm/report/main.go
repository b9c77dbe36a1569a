// Command report adds a line to a file, and says how many it then has.
//
//	GOOS=wasip1 GOARCH=wasm go build -o report.wasm main.go
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: report FILE")
	}
	file, err := os.OpenFile(os.Args[1], os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		log.Fatal(err)
	}
	earlier, err := io.ReadAll(file)
	if err != nil {
		log.Fatal(err)
	}
	_, err = fmt.Fprintln(file, time.Now().Format(time.RFC3339), os.Getenv("HOSTNAME"))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("report %d written\n", bytes.Count(earlier, []byte("\n"))+1)
}
