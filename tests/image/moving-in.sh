# shellcheck shell=bash
# A cluster of plain etcd, on volumes as Bitnami's image leaves them, moves onto this image.

declare id scratch
moving=(a b c)
as_root=(env ETCDCTL_USER=root:secret "ETCDCTL_ENDPOINTS=a:2379,b:2379,c:2379" etcdctl)

# moving_member NAME [DOCKER_FLAG...]
moving_member() {
  launch "$1" --network-alias "$1" --volume "$id-$1:/bitnami/etcd" --env "ETCD_NAME=$1" --env ETCD_BCRYPT_COST=4 \
    --env ETCD_DATA_DIR=/bitnami/etcd/data --env ETCD_INITIAL_CLUSTER=a=http://a:2380,b=http://b:2380,c=http://c:2380 \
    --env ETCD_LISTEN_CLIENT_URLS=http://0.0.0.0:2379 --env "ETCD_ADVERTISE_CLIENT_URLS=http://$1:2379" \
    --env ETCD_LISTEN_PEER_URLS=http://0.0.0.0:2380 --env "ETCD_INITIAL_ADVERTISE_PEER_URLS=http://$1:2380" \
    "${@:2}" "$IMAGE"
}

plain_cluster() {
  local name
  for name in "${moving[@]}"; do moving_member "$name" --entrypoint etcd; done
  for name in "${moving[@]}"; do eventually is_healthy "$name"; done
}

has_every_write() {
  on "$1" etcdctl --user root:secret get written/ --prefix --keys-only | lacks_none "$scratch/acknowledged"
}

member_list() { on client "${as_root[@]}" member list | cut -d, -f1,3 | sort; }
id_of() { member_list | awk -F', ' -v name="$1" '$2 == name { print $1 }'; }

# remove NAME ID: the reply to a removal can be lost with the member that it removes.
remove() {
  local list
  on client "${as_root[@]}" member remove "$2" || true
  list=$(member_list) && [[ $list != *", $1"* ]]
}

# move_in STOP_HOOK: leaves the member lists from before and after in $before and $after.
move_in() {
  local name writer
  plain_cluster
  launch client "$IMAGE" sleep infinity
  on a sh -ec 'etcdctl user add root:secret; etcdctl role add root; etcdctl user grant-role root root; etcdctl auth enable'
  before=$(member_list)
  for name in "${moving[@]}"; do
    on "$name" sh -c "cd /bitnami/etcd; echo $(id_of "$name") >data/member_id; touch data/new_member_envs; mkdir lost+found"
  done

  : >"$scratch/acknowledged"
  # shellcheck disable=SC2016 # the container's shell expands this
  on client sh -c 'n=0; until [ -e /tmp/stop ]; do n=$((n + 1))
    "$@" --dial-timeout 1s --command-timeout 1s put written/$n "" >/dev/null 2>&1 && echo written/$n; sleep 0.1; done' \
    sh "${as_root[@]}" >>"$scratch/acknowledged" &
  writer=$!
  for name in c b a; do
    grows "$scratch/acknowledged"
    "$1" "$name"
    docker stop "$id-$name"
    docker rm "$id-$name"
    moving_member "$name" --env ETCD_ROOT_PASSWORD=secret --env ETCD_INITIAL_CLUSTER_STATE=existing --read-only
    eventually is_healthy "$name"
  done
  grows "$scratch/acknowledged"
  on client touch /tmp/stop
  wait "$writer"
  all_vote "${moving[@]}"
  after=$(member_list)
  for name in "${moving[@]}"; do has_every_write "$name"; done

  # And back.
  for name in "${moving[@]}"; do retire "$name"; done
  plain_cluster
  prints "$after" member_list
  for name in "${moving[@]}"; do has_every_write "$name"; done
  mentions "user name is empty" on a etcdctl get key
  echo "measured: $(wc -l <"$scratch/acknowledged") writes"
}

# As the old chart's stop hook does. etcd refuses until its members have been connected for 5 s.
remove_first() { eventually remove "$1" "$(id_of "$1")"; }

test_a_plain_cluster_moves_in_with_its_ids() {
  move_in true
  expect "$after" "$before"
}

test_a_plain_cluster_moves_in_with_each_member_removed_first() {
  move_in remove_first
  expect "$(comm -12 <(echo "$before") <(echo "$after"))" ""
}
