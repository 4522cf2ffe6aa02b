# shellcheck shell=bash
# A release's life, under a client that writes through its Service throughout.

declare namespace scratch
# A cheap hash, since every call of etcdctl logs in.
common=(--set "image.repository=etcd-init-local/test,image.pullPolicy=Never,env.ETCD_BCRYPT_COST=4")

ctl() { etcdctl --dial-timeout 2s --command-timeout 2s "${client[@]}" "$@"; }
password() { kubectl get secret kv-etcd-root --output 'go-template={{.data.password | base64decode}}'; }
voters() { ctl member list | awk -F', ' '$2 == "started" && $NF == "false" { print $3 }' | sort | xargs; }
ids() { ctl member list | cut -d, -f1 | sort | xargs; }
upgrade() { helm upgrade kv charts/etcd --reuse-values --hide-notes "$@" >/dev/null; }
has_every_write() { ctl get written/ --prefix --keys-only | lacks_none "${1:-$scratch/acknowledged}"; }

# start_writing [ETCDCTL_FLAG...]
start_writing() {
  local address host=kv-etcd.$namespace.svc.cluster.local
  address=$(kubectl get service kv-etcd --output 'jsonpath={.spec.clusterIP}')
  echo "$address $host" >>/etc/hosts
  client=(--endpoints "$host:2379" --user "root:$(password)" "$@")
  : >"$scratch/acknowledged"
  (
    for ((number = 0; ; number++)); do
      [[ ! -e $scratch/stop ]] || exit 0
      if ctl put "written/$number" "" >/dev/null 2>&1; then echo "written/$number"; fi
      sleep 0.3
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

# Has a snapshot reached this revision?
is_saved() {
  kubectl exec kv-etcd-0 -- etcd-init snapshot list | awk -v least="$1" 'NR == 2 { ok = $(NF - 1) >= least } END { exit !ok }'
}

test_a_release_scales_upgrades_and_recovers() {
  local before first_password revision
  helm install kv charts/etcd "${common[@]}" --values charts/etcd/examples/snapshots-volume.yaml \
    --set image.tag=3.5.30,snapshots.interval=10s,conditions.enabled=true --wait --hide-notes >/dev/null
  start_writing
  settles 3 installed
  first_password=$(password) before=$(ids)
  helm test kv >/dev/null
  eventually kubectl wait --for condition=EtcdIsVoter --timeout 1s pod/kv-etcd-{0,1,2}
  mentions "user name is empty" kubectl exec kv-etcd-0 -- etcdctl get key

  replace kv-etcd-1
  settles 3 "deleted a pod"
  prints "$before" ids

  lose_claims kv-etcd-0
  settles 3 "deleted a pod and its claim"
  fails prints "$before" ids 2>/dev/null

  upgrade --set replicaCount=5
  settles 5 "scaled to 5"
  upgrade --set replicaCount=3
  settles 3 "scaled to 3"

  before=$(ids)
  upgrade --set replicaCount=0
  eventually prints "" kubectl get pods --selector app.kubernetes.io/component=member --output name
  mentions "stopped with 3 members" upgrade --set replicaCount=1
  upgrade --set replicaCount=3
  settles 3 "scaled to 0 and back"

  upgrade --set env.ETCD_SNAPSHOT_COUNT=5000
  settles 3 "rolled an upgrade"
  prints "$before" ids

  cp "$scratch/acknowledged" "$scratch/saved"
  revision=$(ctl get none --write-out fields | awk '/"Revision"/ { print $3 }')
  eventually is_saved "$revision"
  stop_writing
  lose_claims kv-etcd-{0,1,2}
  eventually prints "kv-etcd-0 kv-etcd-1 kv-etcd-2" voters
  eventually has_every_write "$scratch/saved"
  mentions "Restoring /snapshots/db-" kubectl logs --selector app.kubernetes.io/component=member --tail -1
  step "deleted all claims, and recovered $(wc -l <"$scratch/saved") writes from before the last snapshot"
  prints "$first_password" password
  helm test kv >/dev/null
}

# As Argo CD does: from `helm template`, with every install and upgrade hook at every sync.
sync() {
  local flags=(kv charts/etcd --namespace "$namespace" --skip-tests "${common[@]}" --values "$scratch/values.yaml" "$@")
  local hook job
  for hook in password-hook:make-password scale-hook:scale; do
    job=job/kv-etcd-${hook#*:}
    helm template "${flags[@]}" --show-only "templates/${hook%:*}.yaml" >"$scratch/hook.yaml"
    kubectl apply --filename "$scratch/hook.yaml" >/dev/null
    eventually kubectl wait --for condition=Complete --timeout 1s "$job"
    kubectl delete --filename "$scratch/hook.yaml" >/dev/null
  done
  helm template "${flags[@]}" --no-hooks | kubectl apply --filename - >/dev/null
}

test_rendered_manifests_with_tls_scale_and_change_the_minor_version() {
  local side first_password domain=kv-etcd-headless.$namespace.svc.cluster.local
  for side in client peer; do
    make_certificate "$scratch/$side" "$domain" "*.$domain" "kv-etcd.$namespace.svc.cluster.local"
    kubectl create secret generic "etcd-$side-tls" --from-file "$scratch/$side" >/dev/null
  done
  sed -n '/^tls:/,$p' charts/etcd/examples/own-secrets.yaml >"$scratch/values.yaml"
  echo 'networkPolicy: { enabled: true }' >>"$scratch/values.yaml"

  sync --set image.tag=3.4.23
  first_password=$(password)
  start_writing --cacert "$scratch/client/ca.crt" --cert "$scratch/client/tls.crt" --key "$scratch/client/tls.key"
  settles 3 "applied, with etcd 3.4"
  sync --set image.tag=3.5.30
  settles 3 "upgraded to etcd 3.5"
  mentions 3.5.30 ctl endpoint status
  kubectl exec kv-etcd-0 -- test -f /bitnami/etcd/data/etcd-init/before-upgrade/etcd-3.4.db
  sync --set image.tag=3.5.30,replicaCount=1
  settles 1 "scaled to 1"
  sync --set image.tag=3.5.30
  settles 3 "scaled to 3, on the old claims"
  stop_writing
  prints "$first_password" password
}
