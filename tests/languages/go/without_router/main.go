package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"strings"

	"wasm-router/router"
)

func main() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		path, json, _ := strings.Cut(lines.Text(), " ")
		if field, err := (&router.Record{Value: []byte(json)}).Field(path); err != nil {
			fmt.Println("malformed")
		} else {
			fmt.Println(cmp.Or(field.Raw(), "missing"))
		}
	}
}
