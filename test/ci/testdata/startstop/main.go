// Command startstop prints how many seconds envtest takes to start and to stop.
// make/envtest.mk builds it inside controller-runtime's module.
package main

import (
	"fmt"
	"log"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

func main() {
	var environment envtest.Environment
	began := time.Now()
	if _, err := environment.Start(); err != nil {
		log.Fatal(err)
	}
	started := time.Now()
	if err := environment.Stop(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(started.Sub(began).Seconds(), time.Since(started).Seconds())
}
