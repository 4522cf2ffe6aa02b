# shellcheck shell=bash
# The paths, tools, users and commands that people build on.

declare id scratch scripts

single() {
  launch one --env ETCD_ROOT_PASSWORD=secret "$@"
  eventually is_healthy one
  ctl one put key value
}

# of_etcd FILE USER: prints that file of etcd's under /proc.
of_etcd() {
  # shellcheck disable=SC2016 # the container's shell expands this
  docker exec --user "$2" "$id-one" sh -c 'cat "$(dirname "$(grep -lx etcd /proc/[0-9]*/comm)")/$0"' "$1" | tr '\0' '\n'
}

test_the_image_has_the_paths_tools_and_user() {
  # shellcheck disable=SC2016 # a Go template
  prints "1001:0 /opt/bitnami/etcd 2379/tcp 2380/tcp 0" docker image inspect "$IMAGE" \
    --format '{{with .Config}}{{.User}} {{.WorkingDir}} {{range $port, $_ := .ExposedPorts}}{{$port}} {{end}}{{end}}{{len (or (index .Config "Volumes") "")}}'
  # shellcheck disable=SC2016 # the container's shell expands this
  once "$IMAGE" bash -ec '
    [[ $HOME == / && $PATH == /opt/bitnami/common/bin:/opt/bitnami/etcd/bin:* ]]
    [[ $(command -v etcdctl) == /opt/bitnami/etcd/bin/etcdctl ]]
    [[ $0 == 3.4.* ]] || etcdutl version
    [[ $(/usr/local/bin/etcd --version) == *"$0"* && -z $(find / -xdev -type f -perm /6000 2>/dev/null) ]]
    cd /opt/bitnami/etcd && ls conf secrets certs/{client,peer,token} /init-snapshot
    touch conf/x /bitnami/etcd/x /bitnami/etcd/data/x /snapshots/x && chmod 600 conf/x && sleep 0' "$ETCD"
  once --user 0 "$IMAGE" chown etcd:etcd /snapshots
  mentions "etcd Version: $ETCD" once "$IMAGE" "$scripts/run.sh" --version
  mentions ALLOW_NONE_AUTHENTICATION once "$IMAGE"
  echo "measured: $(($(docker image inspect --format '{{.Size}}' "$IMAGE") >> 20)) MiB"
  [[ -n ${INIT:-} ]] || mentions "statically linked" once "$IMAGE" ldd /usr/local/bin/etcd-init
}

test_a_job_can_source_the_shell_libraries() {
  single "$IMAGE"
  # shellcheck disable=SC2016 # the container's shell expands this
  mentions "Finished defragmenting" on one bash -ec \
    'for name in libetcd etcd-env; do . "$0/../$name.sh"; done; etcdctl $(etcdctl_auth_flags) defrag' "$scripts"
}

test_any_uid_runs_on_a_read_only_root_and_stops_with_0() {
  single --user 54321 --read-only --cap-drop ALL --volume "$id-data:/bitnami/etcd" --cpus 1 "$IMAGE"
  expect "$(of_etcd status 54321 | awk '/^Uid/ { print $2 }')" 54321
  # From Go 1.25 on, etcd reads the CPU limit itself, and the variable would stop it following a resize.
  local go_minor expected=GOMAXPROCS=1
  go_minor=$(on one etcd --version | awk -F. '/^Go Version/ { print $2 }')
  ((go_minor < 25)) || expected=
  expect "$(of_etcd environ 54321 | grep ^GOMAXPROCS=)" "$expected"
  on one sh "$scripts/healthcheck.sh"
  retire one
}

test_root_hands_over_the_volume_and_drops_to_the_daemon_user() {
  once --user 0 --volume "$id-data:/data" "$IMAGE" sh -c 'chmod 700 /data; touch /data/old'
  single --user 0 --volume "$id-data:/data" --env ETCD_DATA_DIR=/data --cpus 1 --env GOMAXPROCS=5 "$IMAGE"
  expect "$(of_etcd status etcd | awk '/^(Uid|Gid|CapEff)/ { print $2 }' | xargs)" "1001 1001 0000000000000000"
  mentions GOMAXPROCS=5 of_etcd environ etcd
  on one etcd-init pause
  prints "" on one find /data ! -user etcd
}

test_scripts_run_in_a_row_and_a_mounted_one_replaces_ours() {
  printf '#!/bin/sh\necho mine\n' | install -m 755 /dev/stdin "$scratch/mine"
  single --volume "$scratch/mine:$scripts/snapshot.sh:ro" --entrypoint bash "$IMAGE" \
    -c "$scripts/setup.sh && exec $scripts/entrypoint.sh $scripts/run.sh --snapshot-count 77"
  mentions "snapshot-count: 77" on one cat conf/etcd.yaml
  prints mine on one "$scripts/entrypoint.sh" "$scripts/snapshot.sh"
  retire one
}

test_a_command_line_for_etcds_own_image_runs() {
  launch one --user 0 --volume "$id-data:/etcd-data" "$IMAGE" /usr/local/bin/etcd -name solo -data-dir /etcd-data \
    -listen-client-urls http://0.0.0.0:2379 -advertise-client-urls http://127.0.0.1:2379
  eventually is_healthy one
  prints solo voters_on one
  on one test -d /etcd-data/member/wal
  mentions "Set ETCD_ROOT_PASSWORD" log_of one
}

test_data_in_the_usual_place_is_found_whatever_the_variable_says() {
  single --volume "$id-data:/bitnami/etcd" "$IMAGE"
  retire one
  launch one --volume "$id-data:/bitnami/etcd" --env ETCD_ROOT_PASSWORD=secret --env ETCD_DATA_DIR=/never-used "$IMAGE"
  eventually prints value value_of one key
  mentions "so /bitnami/etcd/data is used" log_of one
}

test_the_init_can_be_copied_into_another_image() {
  docker build --quiet --network none --tag "$id" - <<DOCKERFILE
FROM etcd-init-local/base:bookworm
COPY --from=$IMAGE /opt/bitnami/etcd/bin /usr/local/bin
COPY --from=$IMAGE /usr/local/bin/etcd-init /usr/local/bin/
ENTRYPOINT ["/usr/local/bin/etcd-init"]
DOCKERFILE
  launch one --env ETCD_ROOT_PASSWORD=secret --env ETCD_DATA_DIR=/var/lib/etcd "$id"
  eventually on one etcd-init health ready
}

test_a_download_with_the_wrong_hash_is_refused() {
  local name=etcd-v3.9.9-linux-arm64
  local get=(env "ETCD_RELEASES=file://$scratch" docker/get-etcd 3.9.9 arm64 "$scratch/bin")
  install -D /dev/null "$scratch/$name/etcd"
  mkdir "$scratch/v3.9.9"
  tar -C "$scratch" -czf "$scratch/v3.9.9/$name.tar.gz" "$name"
  (cd "$scratch/v3.9.9" && sha256sum "$name.tar.gz" >SHA256SUMS)
  mentions "has the hash" env ETCD_SHA256=00 "${get[@]}"
  [[ ! -e $scratch/bin ]]
  "${get[@]}"
  [[ -x $scratch/bin/etcd ]]
  # A pinned hash wins over the release's own.
  mv "$scratch"/v3.9.9 "$scratch"/v3.5.30
  mv "$scratch"/v3.5.30/{"$name",etcd-v3.5.30-linux-arm64}.tar.gz
  sed -i s/3.9.9/3.5.30/ "$scratch/v3.5.30/SHA256SUMS"
  mentions "has the hash" "${get[@]/3.9.9/3.5.30}"
}
