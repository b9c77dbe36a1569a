// Command panic stands in for a lite with a bug.
package main

func main() { panic("a bug") }
