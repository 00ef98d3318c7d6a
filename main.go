// Carrel runs a command so that it sees only the paths and reaches only the
// hosts that its profile lists.
package main

import (
	"github.com/carrel-sandbox/carrel/internal/cli"
	"github.com/carrel-sandbox/carrel/internal/startup"
)

func main() { cli.Main(startup.UseAllProcessors) }
