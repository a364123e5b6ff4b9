package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the Makefile, through the linker.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		for _, module := range append(info.Deps, &info.Main) {
			if module.Path == "github.com/windrow-batch/windrow" {
				return module.Version
			}
		}
	}
	return cmp.Or(release, "(devel)")
}

func (a *app) versionVerb() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: noArgs,
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return say(a, map[string]string{"version": version(), "go": runtime.Version(), "platform": platform},
				"windrow %s (%s, %s)", version(), runtime.Version(), platform)
		},
	}
}
