// Command dist builds the release archives in dist/. Run it with make dist.
//
//	dist VERSION OS/ARCH...
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/windrow-batch/windrow/internal/dist"
)

var (
	versionPattern  = regexp.MustCompile(`^[\w.+-]+$`)
	platformPattern = regexp.MustCompile(`^(linux|darwin)/(amd64|arm64)$`)
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) < 2 {
		return errors.New("name a version and at least one platform, as in: make dist VERSION=v1.0.0 PLATFORMS=linux/amd64")
	}
	version, platforms := args[0], args[1:]
	if !versionPattern.MatchString(version) {
		return fmt.Errorf("the version %q must fit in a file's name, as v1.0.0-rc.1 does", version)
	}
	for _, platform := range platforms {
		if !platformPattern.MatchString(platform) {
			return fmt.Errorf("the platform %q is not linux/amd64, linux/arm64, darwin/amd64 or darwin/arm64", platform)
		}
	}
	native, err := build(ctx, version, runtime.GOOS, runtime.GOARCH)
	if err != nil {
		return err
	}
	release, err := dist.New(ctx, "dist", version, os.DirFS("."), native)
	if err != nil {
		return err
	}
	for _, platform := range platforms {
		goos, goarch, _ := strings.Cut(platform, "/")
		bin, err := build(ctx, version, goos, goarch)
		if err != nil {
			return err
		}
		archive, err := release.Add(goos, goarch, bin)
		if err != nil {
			return err
		}
		fmt.Println(archive)
	}
	return nil
}

// build returns the folder of a platform's programs. It is kept, so that unchanged ones are not linked again.
func build(ctx context.Context, version, goos, goarch string) (string, error) {
	bin := filepath.Join(".cache", "dist", goos+"-"+goarch)
	cmd := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-o", bin+"/",
		"-ldflags", "-s -w -X github.com/windrow-batch/windrow/internal/cli.release="+version)
	for _, program := range dist.Programs {
		cmd.Args = append(cmd.Args, "./cmd/"+program)
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch), os.Stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("build for %s/%s: %w", goos, goarch, err)
	}
	return bin, nil
}
