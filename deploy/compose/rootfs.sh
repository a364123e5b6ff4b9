#!/bin/sh
# Fills a folder with all that the Windrow image holds. Run it from the module's root.
set -eu
root=${1:?usage: rootfs.sh FOLDER}
umask 022

mkdir -p "$root/usr/local/bin" "$root/usr/share" "$root/etc/ssl/certs" "$root/tmp"
chmod 1777 "$root/tmp"
CGO_ENABLED=0 GOOS=linux go build -trimpath -buildvcs=false -o "$root/usr/local/bin/" \
  -ldflags "-s -w -X github.com/windrow-batch/windrow/internal/cli.release=${VERSION:-unknown}" ./cmd/manager ./cmd/worker
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
cp "$(go env GOROOT)/lib/time/zoneinfo.zip" "$root/usr/share/"
echo 'windrow:x:65532:65532::/tmp:/sbin/nologin' >"$root/etc/passwd"
echo 'windrow:x:65532:' >"$root/etc/group"
