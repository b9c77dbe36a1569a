// Command guest does what its arguments say, or with none what the path of its request says.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
)

var hoard [][]byte

func main() {
	words := os.Args[1:]
	if path := os.Getenv("PATH_INFO"); path != "" {
		words = strings.Split(path[1:], ",")
		if words[0] != "loop" && words[0] != "panic" {
			fmt.Print("Content-Type: text/plain\n\n")
		}
	}
	for _, word := range words {
		switch verb, arg, _ := strings.Cut(word, ":"); verb {
		case "say":
			fmt.Println(arg)
		case "complain":
			fmt.Fprint(os.Stderr, arg)
		case "env":
			fmt.Println(arg + "=" + os.Getenv(arg))
		case "year":
			fmt.Println(time.Now().UTC().Year())
		case "random":
			fmt.Println(rand.Text())
		case "echo":
			_, _ = io.Copy(os.Stdout, os.Stdin)
		case "cat":
			text, err := os.ReadFile(arg)
			fmt.Println(string(text), err)
		case "ls":
			entries, err := os.ReadDir(arg)
			for _, entry := range entries {
				fmt.Print(entry.Name(), " ")
			}
			fmt.Println(err)
		case "write":
			fmt.Println(os.WriteFile(arg, []byte("written"), 0o644))
		case "sleep":
			pause, _ := time.ParseDuration(arg)
			time.Sleep(pause)
		case "chatter":
			pause, _ := time.ParseDuration(arg)
			for range time.Tick(pause) {
				fmt.Println(rand.Text())
			}
		case "flood":
			for range 3000 {
				fmt.Println(strings.Repeat("x", 1000))
			}
		case "loop":
			for {
			}
		case "hoard":
			for {
				hoard = append(hoard, []byte(strings.Repeat("x", 1<<20)))
			}
		case "panic":
			panic("asked to")
		case "exit":
			code, _ := strconv.Atoi(arg)
			os.Exit(code)
		}
	}
}
