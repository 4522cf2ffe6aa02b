# shellcheck shell=bash
# A release named kv, and a client that writes through its Service.

declare namespace scratch
# A cheap hash, since every call of etcdctl logs in.
# shellcheck disable=SC2034 # used by the tests
common=(--set "image.repository=etcd-init-local/test,image.pullPolicy=Never,env.ETCD_BCRYPT_COST=4")

ctl() { etcdctl --dial-timeout 2s --command-timeout 2s "${client[@]}" "$@"; }
# password [SECRET KEY]
# shellcheck disable=SC2120 # the tests pass them
password() { kubectl get secret "${1:-kv-etcd-root}" --output "go-template={{index .data \"${2:-password}\" | base64decode}}"; }
voters() { ctl member list | awk -F', ' '$2 == "started" && $NF == "false" { print $3 }' | sort | xargs; }
ids() { ctl member list | cut -d, -f1 | sort | xargs; }
upgrade() { helm upgrade kv charts/etcd --reuse-values --hide-notes "$@" >/dev/null; }
has_every_write() { ctl get written/ --prefix --keys-only | lacks_none "${1:-$scratch/acknowledged}"; }

# connect [ETCDCTL_FLAG...]: as root, unless those name a user.
connect() {
  local address host=kv-etcd.$namespace.svc.cluster.local
  address=$(kubectl get service kv-etcd --output 'jsonpath={.spec.clusterIP}')
  echo "$address $host" >>/etc/hosts
  client=(--endpoints "$host:2379" "$@")
  [[ $* == *--user* ]] || client+=(--user "root:$(password)")
}

# start_writing [ETCDCTL_FLAG...]. `patience` is the seconds that a write may take, and `pause` those between two.
start_writing() {
  connect "$@"
  rm -f "$scratch/stop"
  : >"$scratch/acknowledged"
  (
    for ((number = 0; ; number++)); do
      [[ ! -e $scratch/stop ]] || exit 0
      if timeout "${patience:-5}" etcdctl "${client[@]}" put "written/$number" "" >/dev/null 2>&1; then
        echo "written/$number" && echo "$EPOCHREALTIME" >>"$scratch/times"
      fi
      sleep "${pause:-0.3}"
    done >>"$scratch/acknowledged"
  ) &
  writer=$!
}

stop_writing() {
  touch "$scratch/stop"
  wait "$writer"
  step "$(wc -l <"$scratch/acknowledged") writes were acknowledged"
}

# The StatefulSet has just so many pods, all ready and up to date.
has_rolled() {
  local status='{{.metadata.generation}} {{.status.updateRevision}} '"$1 $1"
  local found='{{.status.observedGeneration}} {{.status.currentRevision}} {{.status.replicas}} {{.status.readyReplicas}}'
  kubectl get statefulset kv-etcd --output "go-template=$status/$found" | grep -Ex '(.*)/\1'
}

# settles COUNT WHAT
settles() {
  eventually has_rolled "$1"
  eventually prints "$(seq -f kv-etcd-%g 0 $(($1 - 1)) | xargs)" voters
  grows "$scratch/acknowledged"
  eventually has_every_write
  step "$2"
}

# rolls_with_no_gap COMMAND...: the writer is never without service for over 2 s.
rolls_with_no_gap() {
  local gap until
  : >"$scratch/times"
  grows "$scratch/times"
  "$@"
  settles 3 rolled
  read -r gap until < <(awk 'NR > 1 && $1 - last > most { most = $1 - last; at = $1 } { last = $1 }
    END { printf "%.2f %s\n", most, at }' "$scratch/times")
  step "measured: the longest gap between two writes was $gap s, until $(date --utc --date "@$until" +%T)"
  awk -v gap="$gap" 'BEGIN { exit gap > 2 }'
}

# replace POD...: returns once each has a successor that is ready.
replace() {
  local pod
  kubectl delete pod "$@" >/dev/null
  for pod; do eventually kubectl wait --for condition=Ready --timeout 1s "pod/$pod"; done
}

lose_claims() {
  kubectl delete pvc --wait=false "${@/#/data-}" >/dev/null
  replace "$@"
}


install() { helm install kv charts/etcd "${common[@]}" --set image.tag=3.5.30 "$@" --wait --hide-notes >/dev/null; }
on() { kubectl exec "kv-etcd-$1" -- etcd-init "${@:2}"; }
is_well() { mentions "nothing needs attention" on 0 status; }

# runbook HEADING NUMBER: runs that block of commands under that heading of the manual's runbooks.
runbook() {
  local commands
  commands=$(awk -v heading="$1" -v wanted="$2" '
    /^#+ / && !inside { here = substr($0, index($0, " ") + 1) == heading }
    /^```$/ { inside = 0 }
    inside && here && count == wanted
    /^```sh$/ { inside = 1; count += here }' docs/runbooks.md)
  [[ -n $commands ]] && bash -eo pipefail -c "$commands" >"$scratch/printed"
}
