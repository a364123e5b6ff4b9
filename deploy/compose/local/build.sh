#!/usr/bin/env bash
# Builds the cluster's three images from what is on this Debian or Ubuntu machine, with no registry.
set -euo pipefail
cd "$(dirname "$0")/../../.."
recipes=deploy/compose/local
umask 022

server=$(compgen -G '/usr/lib/postgresql/*/bin/postgres' | sort -V | tail -n 1) || true
if [ -z "$server" ] || ! command -v wget >/dev/null; then
  echo "error: the stand-in images are made from Debian's packages: apt-get install postgresql wget" >&2
  exit 1
fi
postgres=${server%/bin/postgres}
if ! docker version >/dev/null; then
  echo "error: no Docker engine answers: start one" >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# add ROOT FILE... copies programs or modules to their own paths under ROOT, with the libraries they load.
add() {
  local root=$1
  shift
  mkdir -p "$root"
  { printf '%s\n' "$@" && ldd "$@" | grep -o '/[^ ]* (0x' | cut -d ' ' -f 1; } | sort -u | xargs cp --dereference --parents -t "$root"
}

# image NAME builds the folder of that name, with the recipe on stdin.
image() {
  cat >"$work/$1/Dockerfile"
  if ! docker build --force-rm --tag "$1" "$work/$1" >"$work/log" 2>&1; then
    cat "$work/log" >&2
    return 1
  fi
  echo "built $1"
}

root=$work/windrow-local-postgres/rootfs
# The JIT compiler would double the image, and Postgres works without it.
mapfile -t modules < <(find "$postgres/lib" -maxdepth 1 -name '*.so' ! -name 'llvmjit*')
add "$root" /bin/sh /usr/bin/locale "$postgres"/bin/{postgres,initdb,pg_isready,psql} "${modules[@]}"
cp --recursive --parents -t "$root" "${postgres/lib/share}" /usr/share/zoneinfo /usr/lib/locale/C.utf8
install -D "$recipes/postgres-entrypoint.sh" "$root/usr/local/bin/entrypoint"
ln -s "$postgres"/bin/{postgres,initdb,pg_isready,psql} "$root/usr/local/bin/"
install -d -m 1777 "$root/tmp" "$root/var/run/postgresql"
install -D -m 644 <(echo 'postgres:x:999:999::/var/lib/postgresql:/bin/sh') "$root/etc/passwd"
install -d -m 700 "$root/../home/data"
image windrow-local-postgres <"$recipes/postgres.Dockerfile"

root=$work/windrow-local-nats/rootfs
add "$root" "$(command -v wget)"
CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o "$root/usr/local/bin/nats-server" github.com/nats-io/nats-server/v2
image windrow-local-nats <"$recipes/nats.Dockerfile"

sh deploy/compose/rootfs.sh "$work/windrow-local/rootfs"
sed -n 's/--from=build //; /^FROM scratch/,$p' Dockerfile | image windrow-local
