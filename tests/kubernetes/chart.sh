# shellcheck shell=bash
# A release's life, under a client that writes through its Service throughout.

declare namespace scratch common

# Has a snapshot reached this revision?
is_saved() {
  on 0 snapshot list --json | awk -v least="$1" '$1 == "\"revision\":" && $2 + 0 >= least { ok = 1 } END { exit !ok }'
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

test_a_roll_keeps_quorum_while_dns_is_stale() {
  install
  patience=0.8 pause=0.05 start_writing
  settles 3 installed
  serve_dns 30
  rolls_with_no_gap upgrade --set env.ETCD_SNAPSHOT_COUNT=5000
  stop_writing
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

test_a_release_of_the_released_chart_upgrades() {
  local before first_password
  helm install kv /released/charts/etcd "${common[@]}" --values charts/etcd/examples/snapshots-volume.yaml \
    --set image.tag=3.5.30,persistence.size=8192Mi --wait --hide-notes >/dev/null
  start_writing
  settles 3 "installed the released chart"
  before=$(ids) first_password=$(password)
  upgrade
  settles 3 "upgraded it with its values"
  prints "$before" ids
  prints "$first_password" password

  # A pod that cannot be scheduled is not ready.
  kubectl cordon node >/dev/null
  kubectl delete pod kv-etcd-0 >/dev/null
  mentions "kv-etcd-0 is not ready" upgrade --set env.ETCD_SNAPSHOT_COUNT=5000
  upgrade --set env.ETCD_SNAPSHOT_COUNT=5000,allowUnsafeRoll=true --dry-run=server
  upgrade --set service.annotations.note=harmless
  grows "$scratch/acknowledged"
  kubectl uncordon node >/dev/null
  settles 3 "refused a roll that would cost quorum"
  mentions "delete statefulset kv-etcd --cascade=orphan" upgrade --set persistence.size=9Gi
  stop_writing
}

# These nodes have no kubelet, which the scheduler does not need.
test_members_spread_over_nodes_that_have_no_zone() {
  local node
  for node in large:64 small-1:2 small-2:2; do
    kubectl create --filename - >/dev/null <<YAML
--- # Or kubectl would take the brace for JSON.
{ apiVersion: v1, kind: Node, spec: { taints: [{ key: spare, effect: NoSchedule }] },
  metadata: { name: ${node%:*}, labels: { kubernetes.io/hostname: ${node%:*}, pool: spare } },
  status: { capacity: { cpu: ${node#*:}, memory: ${node#*:}Gi, pods: 110 } } }
YAML
  done
  helm install kv charts/etcd --hide-notes >/dev/null \
    --set 'auth.enabled=false,persistence.enabled=false,nodeSelector.pool=spare,tolerations[0].operator=Exists'
  # shellcheck disable=SC2317 # prints calls it
  nodes() { kubectl get pods --output 'jsonpath={.items[*].spec.nodeName}' | xargs -n1 | sort | xargs; }
  eventually prints "large small-1 small-2" nodes
  kubectl delete node large small-1 small-2 >/dev/null
}
