# Start this with `make up`, which writes the secrets to .env. See docs/compose.md.
# Both `docker compose` and docker-compose 1.29 must be able to read it.

x-resident: &resident
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-probe: &probe
  interval: 2s
  timeout: 5s
  retries: 5
  start_period: 60s

x-connections: &connections
  DATABASE_URL: postgres://batch@postgres:5432/batch
  PGPASSWORD: ${POSTGRES_PASSWORD:?run make up}
  NATS_URL: nats://windrow:${NATS_PASSWORD:?run make up}@nats:4222

x-windrow: &windrow
  image: ${WINDROW_IMAGE:-windrow}
  user: ${WINDROW_USER:-65532:65532}
  environment: *connections
  working_dir: /data
  volumes:
    - ${WINDROW_DATA:-./data}:/data:ro
    - ${WINDROW_OUT:-./out}:/out
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 15s
  depends_on:
    postgres: {condition: service_healthy}
    nats: {condition: service_healthy}

services:
  postgres:
    <<: *resident
    image: ${POSTGRES_IMAGE:-postgres:17}
    command: [postgres, -c, "max_connections=${POSTGRES_CONNECTIONS:-400}", -c, max_wal_size=4GB]
    environment:
      POSTGRES_USER: batch # as a role named windrow, psql would create tables in the state schema
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    ports: ["127.0.0.1:${POSTGRES_PORT:-15432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256m
    stop_grace_period: 60s
    healthcheck:
      <<: *probe
      # Over TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, batch]

  nats:
    <<: *resident
    image: ${NATS_IMAGE:-nats:2.15-alpine}
    command: [nats-server, --config, /etc/nats/windrow.conf]
    environment:
      # The server parses this as it does its file, where an unquoted 1e5 would be a number.
      NATS_PASSWORD: '"${NATS_PASSWORD:?run make up}"'
    volumes:
      - ./deploy/compose/nats.conf:/etc/nats/windrow.conf:ro
      - nats:/data
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  worker:
    <<: [*windrow, *resident]
    build:
      context: .
      args:
        GO_IMAGE: ${GO_IMAGE:-golang:1.26}
        VERSION: ${VERSION:-unknown}
    entrypoint: [/usr/local/bin/worker]
    command: [--slots, "${WORKER_SLOTS:-2}", --listen, "0.0.0.0:9090"]
    healthcheck:
      <<: *probe
      test: [CMD, /usr/local/bin/worker, --check, "127.0.0.1:9090"]

  serve:
    <<: [*windrow, *resident]
    command: [serve, --listen, "0.0.0.0:8080", --allow-dir, /data, --allow-dir, /out]
    environment:
      <<: *connections
      WINDROW_TOKEN: ${WINDROW_TOKEN:?run make up}
    ports: ["127.0.0.1:${WINDROW_PORT:-8080}:8080"]
    healthcheck:
      <<: *probe
      test: [CMD, /usr/local/bin/manager, serve, --check, "127.0.0.1:8080"]

  # One command at a time: docker compose run --rm manager VERB ...
  manager:
    <<: *windrow
    profiles: [command]

volumes:
  postgres:
  nats:
