// Command semel is the gateway, its operator's tools and the sender.
package main

import (
	"os"

	"github.com/semel/semel/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
