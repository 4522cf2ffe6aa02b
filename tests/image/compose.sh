# shellcheck shell=bash
# The project's compose.yaml.

declare id scratch

compose() {
  local program=(docker compose)
  docker compose version >/dev/null 2>&1 || program=(.tools/compose/docker-compose)
  CLIENT_PORT=0 "${program[@]}" --project-name "$id" "$@"
}
compose_up() { compose up --no-build --wait --wait-timeout 150; }
states() { compose ps --all --quiet | xargs docker inspect --format "$1" | xargs; }

test_compose_gives_three_voters_that_stop_in_time_come_back_and_replace_a_volume() {
  local ids name started
  compose_up
  prints "etcd-1 etcd-2 etcd-3" voters_on etcd-1-1
  ids=$(ids_on etcd-1-1)
  ctl etcd-1-1 put key value

  # An open watch makes etcd's stop as slow as it gets.
  for name in etcd-1 etcd-2 etcd-3; do
    ctl "$name-1" watch key --rev 1 >"$scratch/$name" 2>&1 &
    eventually grep -q value "$scratch/$name"
  done
  started=$SECONDS
  compose stop
  echo "measured: stopped in $((SECONDS - started)) s"
  # Past its 10 s Docker kills, and the status is 137.
  prints "0 0 0" states '{{.State.ExitCode}}'
  compose_up
  prints "$ids" ids_on etcd-1-1
  prints value value_of etcd-3-1 key

  compose rm --stop --force etcd-1
  docker volume rm "${id}_data-1"
  compose_up
  prints value value_of etcd-1-1 key
  prints "0 0 0" states '{{.RestartCount}}'
}
