#!/bin/sh
# As in the official image, the first start creates the role POSTGRES_USER and a database of that name.
set -eu
if [ "$1" = postgres ] && [ ! -s "$PGDATA/PG_VERSION" ]; then
  echo "${POSTGRES_PASSWORD:?}" | initdb --username "${POSTGRES_USER:?}" --pwfile /dev/stdin --auth-local trust --auth-host scram-sha-256
  echo "CREATE DATABASE \"$POSTGRES_USER\"" | postgres --single postgres >/dev/null
  echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
  echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
fi
exec "$@"
