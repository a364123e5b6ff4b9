#!/usr/bin/env bash
# Starts and stops the Compose cluster, and keeps its settings in .env. See docs/compose.md.
set -euo pipefail
cd "$(dirname "$0")/../.."

fail() {
  echo "error: $*" >&2
  exit 1
}

find_compose() {
  docker version >/dev/null || fail "no Docker engine answers: start one, or use bin/manager, which needs none"
  if docker compose version >/dev/null 2>&1; then
    compose=(docker compose)
  elif command -v docker-compose >/dev/null; then
    compose=(docker-compose)
  else
    fail "Docker Compose is missing: install its plugin, or docker-compose 1.29"
  fi
}

# stored NAME prints what .env says, without quotes, comment or line end.
stored() {
  sed -En "s/^[[:space:]]*(export +)?$1 *= *//p" .env | tail -n 1 |
    sed -E -e "s/^[\"'](.*)[\"'].*/\1/" -e t -e 's/( +#.*|[[:space:]]+)$//'
}

# setting NAME DEFAULT prints the value that Compose will use.
setting() {
  local value=${!1:-$(stored "$1")}
  echo "${value:-$2}"
}

# remember NAME VALUE adds a setting to .env, unless it has one. No other account may read the file.
remember() {
  (umask 077 && touch .env)
  chmod go= .env
  if [ -z "$(stored "$1")" ]; then
    [ -z "$(tail -c 1 .env)" ] || echo >>.env
    echo "$1=$2" >>.env
  fi
}

secret() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

prepare() {
  local name folder
  for name in POSTGRES_PASSWORD NATS_PASSWORD WINDROW_TOKEN; do
    remember "$name" "${!name:-$(secret)}"
  done
  # As the user, the containers can read the user's files, and what they write is the user's. But never as root.
  [ "$(id -u)" = 0 ] || remember WINDROW_USER "$(id -u):$(id -g)"

  data=$(setting WINDROW_DATA ./data)
  out=$(setting WINDROW_OUT ./out)
  for folder in "$data" "$out"; do
    [[ $folder =~ ^\.{0,2}/[^$]*$ ]] || fail "write the folder $folder as a path that begins with / or ./ and has no variable in it"
  done
  # Docker would create missing folders as root's.
  [ -d "$data" ] || install -d "$data"
  if [ ! -d "$out" ]; then
    install -d "$out"
    [ "$(id -u)" != 0 ] || chown "$(setting WINDROW_USER 65532:65532)" "$out"
  fi
}

# Only the newer Compose has `up --wait`.
await_health() {
  local containers waiting deadline=$((SECONDS + 120))
  containers=$("${compose[@]}" ps -q postgres nats worker serve)
  while true; do
    # shellcheck disable=SC2086 # one argument for each id
    waiting=$(docker inspect --format '{{.Name}} {{.State.Status}} {{with .State.Health}}{{.Status}}{{end}}' $containers |
      sed '/ running healthy$/d; s|^/||')
    [ -n "$waiting" ] || return 0
    if [[ $waiting =~ \ (restarting|exited|dead|running\ unhealthy) ]] || ((SECONDS > deadline)); then
      echo "$waiting" >&2
      return 1
    fi
    sleep 0.5
  done
}

up() {
  [[ $1 =~ ^[0-9]+$ ]] || fail "WORKERS must be a number, as in: make up WORKERS=3"
  find_compose
  prepare
  if [ -z "$(setting WINDROW_IMAGE '')" ]; then
    "${compose[@]}" build worker || fail "cannot build the image. If no registry can be reached, run: make local-images"
  fi
  if ! "${compose[@]}" up --detach --no-build --scale "worker=$1" || ! await_health; then
    "${compose[@]}" logs --no-color --tail 5 >&2
    fail "the cluster did not come up; the lines above say why, and docs/compose.md lists the usual causes"
  fi
  cat <<EOF
The cluster is up. Workers: $1
  Dashboard  http://$("${compose[@]}" port serve 8080)/ (WINDROW_TOKEN is in .env)
  Postgres   postgres://batch@$("${compose[@]}" port postgres 5432)/batch (POSTGRES_PASSWORD is in .env)
  /data      $data
  /out       $out
  Run a job  ${compose[*]} run --rm manager run arxiv file=/data/FILE
EOF
}

down() {
  find_compose
  # Stopping needs no secret, so it works even if .env is gone.
  POSTGRES_PASSWORD=unused NATS_PASSWORD=unused WINDROW_TOKEN=unused "${compose[@]}" --profile command down
}

use_local_images() {
  remember POSTGRES_IMAGE windrow-local-postgres
  remember NATS_IMAGE windrow-local-nats
  remember WINDROW_IMAGE windrow-local
  echo "make up uses these images until their lines are taken out of .env:"
  grep '^[A-Z]*_IMAGE=' .env
}

case ${1:-} in
  up) up "${2:-}" ;;
  down) down ;;
  use-local-images) use_local_images ;;
  *) fail "usage: cluster.sh up WORKERS | down | use-local-images" ;;
esac
