# shellcheck shell=bash
# Containers for one test. All that it makes is named or labelled after its $id.

declare id
scripts=/opt/bitnami/scripts/etcd

# With no way out, and no DNS but Docker's own.
network() {
  docker network inspect "$id" >/dev/null 2>&1 || docker network create --internal "$id" >/dev/null
  echo "--network=$id --dns=127.0.0.1 --dns-search=."
}

# launch NAME [DOCKER_FLAG...] IMAGE [COMMAND...]
launch() {
  # shellcheck disable=SC2046 # several flags
  docker run --detach --pull never --name "$id-$1" --label "$id" $(network) "${@:2}" >/dev/null
}

# once [DOCKER_FLAG...] IMAGE [COMMAND...]
once() {
  # shellcheck disable=SC2046 # several flags
  docker run --rm --pull never --label "$id" $(network) "$@"
}

on() { docker exec "$id-$1" "${@:2}"; }
ctl() { on "$1" etcd-init etcdctl "${@:2}"; }
log_of() { docker logs "$id-$1" 2>&1; }
is_healthy() { on "$1" "$scripts/healthcheck.sh"; }
value_of() { ctl "$1" get "$2" --print-value-only; }
ids_on() { ctl "$1" member list | cut -d, -f1 | sort; }
voters_on() { ctl "$1" member list | awk -F', ' '$2 == "started" && $NF == "false" { print $3 }' | sort | xargs; }

# all_vote NAME...
all_vote() {
  local name
  for name; do eventually is_healthy "$name"; done
  eventually prints "$*" voters_on "$1"
}

# retire NAME: stops it, which must exit 0, and removes the container.
retire() {
  docker stop "$id-$1" >/dev/null
  prints 0 docker inspect --format '{{.State.ExitCode}}' "$id-$1"
  docker rm "$id-$1" >/dev/null
}

# http NAME METHOD ROUTE [BODY]: to the client port. The image has no curl.
http() {
  # shellcheck disable=SC2016 # the container's shell expands this
  on "$1" bash -c 'exec 3<>/dev/tcp/127.0.0.1/2379
    printf "%s %s HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" "$0" "$1" "${#2}" "$2" >&3
    timeout 5 cat <&3' "$2" "$3" "${4:-}"
}

containers() { docker ps --all --quiet --filter "name=$id-"; }

show_logs() {
  local container
  for container in $(containers); do
    docker inspect --format '== {{.Name}} {{.State.Status}}' "$container"
    docker logs "$container" 2>&1 | grep -Ev '"level":"(info|warn)"' | tail -n 20
  done
}

clean_up() {
  { containers && docker ps --all --quiet --filter "label=$id"; } | sort -u | xargs -r docker rm --force
  docker volume ls --quiet --filter "name=^${id}[-_]" | xargs -r docker volume rm
  docker network rm "$id" "${id}_default"
  docker image rm "$id"
} >/dev/null 2>&1
