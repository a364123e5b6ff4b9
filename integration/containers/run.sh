#!/usr/bin/env bash
# Runs the tests, and removes what a killed or timed-out test has left in the engine.
# The reaper of testcontainers would do that, but its image needs a registry.
set -euo pipefail
cd "$(dirname "$0")"
export WINDROW_TEST_PROJECT=windrowtest$$$RANDOM

sweep() {
  local label=label=com.docker.compose.project=$WINDROW_TEST_PROJECT
  for filter in "$label" "label=windrow.test=$WINDROW_TEST_PROJECT"; do
    docker ps --all --quiet --filter "$filter" | xargs -r docker rm --force --volumes
    docker network ls --quiet --filter "$filter" | xargs -r docker network rm
    docker volume ls --quiet --filter "$filter" | xargs -r docker volume rm
  done >/dev/null
}
trap sweep EXIT

go test -v -count=1 -parallel=3 "$@" .
