// Reports each file in the arguments that does not end with a newline.
package main

import "os"

const findingKind = 2

// A string is passed as its pointer and its length.
//
//go:wasmimport donegate note
func sendNote(kind uint32, text string)

func reportFinding(path string, message string) {
	sendNote(findingKind, path+"\x00\x00"+message)
}

func main() {
	exitCode := 0
	for _, path := range os.Args[1:] {
		content, err := os.ReadFile(path)
		if err != nil {
			println(err.Error())
			os.Exit(2)
		}
		if len(content) > 0 && content[len(content)-1] != '\n' {
			reportFinding(path, "the file does not end with a newline")
			exitCode = 1
		}
	}
	os.Exit(exitCode)
}
