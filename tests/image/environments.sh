# shellcheck shell=bash
# The settings that people run Bitnami's image with, from Compose files and from its chart. The
# tests take names and hosts from the variables, so that other files can stand in.

declare id scratch scripts
certs=/opt/bitnami/etcd/certs

# chart_pod SET SCHEME: pod 0, as every version of the chart has it.
chart_pod() {
  local domain=$1-headless.test.svc.cluster.local
  printf '%s\n' ETCD_ON_K8S=yes "MY_STS_NAME=$1" "MY_POD_NAME=$1-0" "ETCD_NAME=$1-0" "ETCD_CLUSTER_DOMAIN=$domain" \
    ETCD_DATA_DIR=/bitnami/etcd/data "ETCD_LISTEN_CLIENT_URLS=$2://0.0.0.0:2379" "ETCD_LISTEN_PEER_URLS=$2://0.0.0.0:2380" \
    "ETCD_ADVERTISE_CLIENT_URLS=$2://$1-0.$domain:2379,$2://$1.test.svc.cluster.local:2379" \
    "ETCD_INITIAL_ADVERTISE_PEER_URLS=$2://$1-0.$domain:2380" \
    "ETCD_AUTH_TOKEN=jwt,priv-key=$certs/token/jwt-token.pem,sign-method=RS256,ttl=10m"
}

# chart_list SET SCHEME PORT
chart_list() {
  local index pairs=()
  for index in 0 1 2; do pairs+=("$1-$index=$2://$1-$index.$1-headless.test.svc.cluster.local:$3"); done
  (IFS=, && echo "ETCD_INITIAL_CLUSTER=${pairs[*]}")
}

# tls_files PREFIX SIDE
tls_files() {
  printf "$1%s\n" CLIENT_CERT_AUTH=true "CERT_FILE=$certs/$2/cert.pem" "KEY_FILE=$certs/$2/key.pem" \
    "TRUSTED_CA_FILE=$certs/$2/ca.crt"
}

built_in() {
  local open=ALLOW_NONE_AUTHENTICATION=yes password='pear $#: 7'
  local root="ETCD_ROOT_PASSWORD=$password"
  case $1 in
    single-dev) echo "$open" ;;
    single-password) printf '%s\n' "$root" "ETCDCTL_USER=root:$password" ETCD_ADVERTISE_CLIENT_URLS=http://db:2379 ;;
    apisix) printf '%s\n' "$open" ETCD_ENABLE_V2=true ETCD_ADVERTISE_CLIENT_URLS=http://db:2379 ;;
    compose-three)
      printf '%s\n' "$open" ETCD_NAME=red ETCD_INITIAL_CLUSTER_STATE=new ETCD_LISTEN_PEER_URLS=http://0.0.0.0:2380 \
        ETCD_ADVERTISE_CLIENT_URLS=http://red:2379 ETCD_INITIAL_ADVERTISE_PEER_URLS=http://red:2380 \
        ETCD_INITIAL_CLUSTER=red=http://red:2380,tan=http://tan:2380,wine=http://wine:2380
      ;;
    chart-old-single) chart_pod lone http && echo "$root" ;;
    chart-old) chart_pod old http && chart_list old http 2380 && printf '%s\n' "$open" ETCD_INITIAL_CLUSTER_STATE=existing ;;
    chart-new) chart_pod new http && chart_list new http 2380 && echo ETCD_ROOT_PASSWORD_FILE=/opt/bitnami/etcd/secrets/root ;;
    chart-mtls) chart_pod tls https && chart_list tls https 2380 && tls_files ETCD_ client && tls_files ETCD_PEER_ peer && echo "$root" ;;
    job-preupgrade) chart_list tls https 2379 && tls_files ETCD_ client && echo "$root" ;;
    chart-recovery)
      chart_pod back http && chart_list back http 2380
      printf '%s\n' "$root" ETCD_DISASTER_RECOVERY=yes ETCD_START_FROM_SNAPSHOT=yes ETCD_INIT_SNAPSHOTS_DIR=/snapshots \
        ETCD_INIT_SNAPSHOT_FILENAME=db-2024-01-01_00-00
      ;;
    job-snapshot) chart_pod back http | grep -E '^(MY_STS_NAME|ETCD_CLUSTER_DOMAIN|ETCD_ON_K8S)=' && echo "$root" ;;
  esac
}

variables_of() {
  if [[ -n ${ENVIRONMENTS:-} ]]; then cat "$ENVIRONMENTS/$1.env"; else built_in "$1"; fi
}

variable() { sed -n "s/^$1=//p" "$scratch/env"; }
host_in() { variable "$1" | sed -E 's,^[a-z]+://([^:]*).*,\1,'; }

# use ENVIRONMENT: sets $members, and $flags to what each of its containers gets.
use() {
  variables_of "$1" >"$scratch/env"
  mapfile -t members < <(variable ETCD_INITIAL_CLUSTER | tr , '\n' | cut -d= -f1)
  ((${#members[@]} > 0)) || members=("$(variable ETCD_NAME | grep . || echo default)")
  flags=()
  [[ -n $(variable ETCD_ON_K8S) ]] || return 0

  local domain side
  domain=$(variable ETCD_CLUSTER_DOMAIN)
  make_certificate "$scratch/certs/client" "$domain" "*.$domain"
  (cd "$scratch/certs/client" && mv tls.crt cert.pem && mv tls.key key.pem && cp -r . ../peer)
  openssl genrsa -traditional 2048 | install -D -m 644 /dev/stdin "$scratch/certs/token/jwt-token.pem"
  flags=(--user 1001:1001 --read-only --cap-drop ALL --tmpfs /tmp --tmpfs "/opt/bitnami/etcd/conf:mode=0777")
  for side in client peer token; do flags+=(--volume "$scratch/certs/$side:$certs/$side:ro"); done
  flags+=(--volume "$id-snapshots:/snapshots")
  if [[ -n $(variable ETCD_ROOT_PASSWORD_FILE) ]]; then
    echo from-a-file >"$scratch/password"
    flags+=(--volume "$scratch/password:$(variable ETCD_ROOT_PASSWORD_FILE):ro")
  fi
}

# member NAME [DOCKER_FLAG...]: the first member's variables, under that name.
member() {
  local first=${members[0]} host aliases=()
  sed "/^ETCD_INITIAL_CLUSTER=/!s/$first/$1/g" "$scratch/env" >"$scratch/$1.env"
  host=$(host_in ETCD_INITIAL_ADVERTISE_PEER_URLS)
  for host in "${host/$first/$1}" "$(variable ETCD_CLUSTER_DOMAIN)"; do
    [[ -z $host ]] || aliases+=(--network-alias "$host")
  done
  launch "$1" --env-file "$scratch/$1.env" --volume "$id-$1:/bitnami/etcd" "${aliases[@]}" "${flags[@]}" "${@:2}" "$IMAGE"
}

# form [DOCKER_FLAG...]
form() {
  local name
  for name in "${members[@]}"; do member "$name" "$@"; done
  all_vote "${members[@]}"
}

# job ENVIRONMENT ENTRYPOINT [ARGUMENT...]: Kubernetes's `command` replaces the entrypoint.
job() {
  variables_of "$1" | sed "${edit:-}" >"$scratch/job.env"
  once --env-file "$scratch/job.env" "${flags[@]}" --entrypoint "$2" "$IMAGE" "${@:3}"
}

# A second container on the same volume has the data.
keeps_its_data() {
  form
  ctl "${members[0]}" put key value
  retire "${members[0]}"
  form
  prints value value_of "${members[0]}" key
}

is_closed_to_strangers() { mentions "user name is empty" on "$1" env -u ETCDCTL_USER etcdctl get key; }

test_environment_single_dev() {
  use single-dev
  keeps_its_data
  prints OK on default etcdctl put key value
}

test_environment_single_password() {
  use single-password
  keeps_its_data
  on default etcdctl endpoint health
  is_closed_to_strangers default
}

test_environment_apisix() {
  use apisix
  form
  ctl default put key value
  mentions '"value":"dmFsdWU="' http default POST /v3/kv/range '{"key":"a2V5"}'
}

test_environment_compose_three() {
  use compose-three
  form
  ctl "${members[0]}" put key value
  # Its state still says new.
  retire "${members[0]}"
  docker volume rm "$id-${members[0]}"
  member "${members[0]}"
  all_vote "${members[@]}"
  prints value value_of "${members[0]}" key
}

test_environment_chart_old_single() {
  use chart-old-single
  keeps_its_data
  is_closed_to_strangers "${members[0]}"
}

test_environment_chart_old_with_its_stop_hook() {
  local ids name
  use chart-old
  form --env ETCD_INITIAL_CLUSTER_STATE=new
  ctl "${members[0]}" put key value
  ids=$(ids_on "${members[0]}")

  # An upgrade's first step.
  on "${members[2]}" "$scripts/prestop.sh"
  mentions "removed from cluster" on "${members[2]}" cat /bitnami/etcd/member_removal.log
  retire "${members[2]}"
  member "${members[2]}"
  all_vote "${members[@]}"
  fails prints "$ids" ids_on "${members[0]}"
  prints value value_of "${members[2]}" key
  eventually on "${members[2]}" test ! -e /bitnami/etcd/member_removal.log

  # Down to one.
  for name in "${members[2]}" "${members[1]}"; do
    on "$name" "$scripts/prestop.sh"
    retire "$name"
  done
  all_vote "${members[0]}"
}

test_environment_chart_new_is_live_while_it_waits() {
  use chart-new
  member "${members[0]}"
  eventually mentions " 200 " http "${members[0]}" GET /livez
  fails is_healthy "${members[0]}"
  member "${members[1]}"
  member "${members[2]}"
  all_vote "${members[@]}"
  # etcd 3.4 has no such route.
  [[ $ETCD == 3.4.* ]] || mentions " 200 " http "${members[0]}" GET /livez
  on "${members[1]}" etcdctl --user root:from-a-file put key value
  is_closed_to_strangers "${members[0]}"
}

test_environment_chart_mtls_with_its_upgrade_job() {
  use chart-mtls
  form
  job job-preupgrade "$scripts/entrypoint.sh" "$scripts/preupgrade.sh"
  prints "${members[*]}" voters_on "${members[0]}"
  edit='/^ETCD_INITIAL_CLUSTER=/s/,[^,]*$//' job job-preupgrade "$scripts/entrypoint.sh" "$scripts/preupgrade.sh"
  retire "${members[2]}"
  all_vote "${members[@]:0:2}"
}

test_environment_chart_recovery_with_its_snapshot_job() {
  local seed name
  use chart-recovery
  seed=$(variable ETCD_INIT_SNAPSHOTS_DIR)/$(variable ETCD_INIT_SNAPSHOT_FILENAME)
  launch seed --env ALLOW_NONE_AUTHENTICATION=yes --volume "$id-snapshots:/snapshots" "$IMAGE"
  eventually on seed etcdctl put key seeded
  on seed etcdctl snapshot save "$seed"
  retire seed
  form
  prints seeded value_of "${members[1]}" key

  for name in first second third; do
    ctl "${members[0]}" put key "$name"
    job job-snapshot "$scripts/snapshot.sh"
    [[ $name != first ]] || on "${members[0]}" sh -c "ls /snapshots/db-????-??-??_??-?? | grep -vx $seed"
  done
  expect "$(on "${members[0]}" ls /snapshots | grep -cvx "${seed##*/}")" 2

  on "${members[0]}" rm -f "$seed"
  containers | xargs docker rm --force
  docker volume rm "${members[@]/#/$id-}"
  form
  prints third value_of "${members[2]}" key
}
