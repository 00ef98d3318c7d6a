package draft

import (
	"errors"
	"os"
)

// Seatbelt denies by name, so no sandbox on macOS has a Reach.

func setMark(*os.File) error { return errors.ErrUnsupported }

func isMarked(string) bool { return false }
