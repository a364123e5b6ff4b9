//go:build !linux

package file

import (
	"errors"
	"os"
)

func setDirect(*os.File, bool) error { return errors.ErrUnsupported }

func reserveHuge(int) []byte { return nil }
