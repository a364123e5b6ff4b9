package rig

import (
	"os/exec"
	"path/filepath"
)

// Shell starts a bash script, with the environment that the programs get.
func (s Site) Shell(script string) *Process {
	s.t.Helper()
	bash, err := exec.LookPath("bash")
	Must(s.t, err)
	s.bin, s.custom = filepath.Dir(bash), false
	return s.Start("bash", "-c", script)
}
