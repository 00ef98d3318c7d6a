package draft

import (
	"errors"
	"os"
)

// Seatbelt denies by name, so no sandbox on macOS has a Reach.

func setMark(*os.File, Store) error { return errors.ErrUnsupported }

func isMarked(string, Store) bool { return false }
