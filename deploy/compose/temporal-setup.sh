#!/bin/sh
# Runs on every `docker compose up`, and changes only what is missing or out of date.
set -eu

migrate() {
  sql="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $1"
  $sql create
  $sql setup-schema -v 0.0
  $sql update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

case "$1" in
schema)
  migrate temporal temporal
  migrate temporal_visibility visibility
  ;;
namespace)
  # The port opens a little before the server answers.
  for _ in $(seq 60); do
    temporal operator namespace describe --namespace slipway >/dev/null && exit
    temporal operator namespace create --namespace slipway || sleep 2
  done
  exit 1
  ;;
esac
