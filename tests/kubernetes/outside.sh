# shellcheck shell=bash
# This chart in place of Bitnami's: in a release that runs, and under the charts that embed it. Those are in /charts.

declare namespace scratch common

# The Service's address, and each claim's volume.
places() { kubectl get service/kv-etcd pvc/data-kv-etcd-{0,1,2} --output 'jsonpath={.items[*].metadata.uid} {..clusterIP}'; }
all_objects() { kubectl get statefulset,service,secret,pdb --field-selector "metadata.name=kv-etcd" --output 'jsonpath={..metadata.generation} {..spec.selector}'; }

# install_bitnamis VERSION [HELM_FLAG...]: with the image that BITNAMI_IMAGE names, or else with this project's.
install_bitnamis() {
  kubectl label namespace "$namespace" --overwrite pod-security.kubernetes.io/enforce=baseline >/dev/null
  helm install kv "/charts/bitnami-$1" --set global.security.allowInsecureImages=true,replicaCount=3 \
    --set "image.repository=${BITNAMI_IMAGE:-etcd-init-local/test},image.tag=3.5.30,image.pullPolicy=Never" \
    --set readinessProbe.initialDelaySeconds=1,readinessProbe.periodSeconds=3 "${@:2}" --wait --hide-notes >/dev/null
}

adopt() { helm upgrade kv charts/etcd --reset-then-reuse-values "${common[@]}" --hide-notes "$@" >/dev/null; }

# adopts [HELM_FLAG...]
adopts() {
  local before objects
  settles 3 "installed Bitnami's chart"
  before="$(ids) $(places) $(password kv-etcd etcd-root-password)" objects=$(all_objects)
  mentions "set replicaCount=3" adopt "$@" --set replicaCount=5
  mentions "set image.tag=3.5" adopt "$@" --set image.tag=3.6
  mentions "use --reset-then-reuse-values" upgrade
  prints "$objects" all_objects

  serve_dns 30
  rolls_with_no_gap adopt "$@"
  upgrade --set env.ETCD_SNAPSHOT_COUNT=5000
  settles 3 "upgraded it once more"
  expect "$(ids) $(places) $(password kv-etcd etcd-root-password)" "$before"
  prints false kubectl exec kv-etcd-0 -- sh -c 'test -e /bitnami/etcd/data/etcd-init/paused || echo false'
  helm test kv >/dev/null
  stop_writing
}

test_outside_bitnamis_8_12_0_is_adopted() {
  install_bitnamis 8.12.0
  patience=0.8 pause=0.05 start_writing --user "root:$(password kv-etcd etcd-root-password)"
  adopts
}

test_outside_bitnamis_12_0_20_runs_its_jobs_and_is_adopted_with_tls() {
  local job domain=kv-etcd-headless.$namespace.svc.cluster.local
  make_certificate "$scratch/tls" "$domain" "*.$domain" "kv-etcd.$namespace.svc.cluster.local"
  kubectl create secret generic own-tls --from-file "$scratch/tls" >/dev/null
  cat >"$scratch/values.yaml" <<YAML
auth:
  client: &tls { secureTransport: true, enableAuthentication: true, existingSecret: own-tls, certFilename: tls.crt, certKeyFilename: tls.key }
  peer: *tls
# The presets ask for ephemeral storage, which this kubelet does not count.
resources: &small { requests: { cpu: 10m } }
defrag: { enabled: true, cronjob: { resources: *small } }
disasterRecovery: { enabled: true, cronjob: { resources: *small }, pvc: { storageClassName: local } }
YAML
  install_bitnamis 12.0.20 --values "$scratch/values.yaml"
  patience=0.8 pause=0.05 start_writing --user "root:$(password kv-etcd etcd-root-password)" \
    --cacert "$scratch/tls/ca.crt" --cert "$scratch/tls/tls.crt" --key "$scratch/tls/tls.key"
  for job in defrag snapshotter; do
    kubectl create job "$job" --from "cronjob/kv-etcd-$job" >/dev/null
    eventually kubectl wait --for condition=Complete --timeout 1s "job/$job"
  done
  prints 3 grep -c "Finished defragmenting" <(kubectl logs job/defrag)
  mentions "disasterRecovery.enabled is not supported" adopt
  mentions "its snapshots would stop" adopt --set defrag.enabled=false,disasterRecovery.enabled=false
  adopts --set defrag.enabled=false,disasterRecovery.enabled=false,recovery.enabled=true \
    --set snapshots.enabled=true,snapshots.volume.existingClaim=kv-etcd-snapshotter
  mentions /snapshots/db- on 0 snapshot list --json
}

# embeds PARENT ADDRESS [HELM_FLAG...]: with this chart inside, the parent names that address, and its Service exists.
embeds() {
  local chart=$scratch/$1 service=${2#kv-etcd-0.}
  rm -rf "$chart" && cp -r "/charts/$1" "$chart"
  rm -rf "$chart"/charts/etcd* && cp -r charts/etcd "$chart/charts/"
  helm template kv "$chart" --skip-tests --set etcd.image.repository=etcd-init --set-string etcd.image.tag=3.5 "${@:3}" >"$scratch/all.yaml"
  awk '/^# Source: / { is_ours = /charts\/etcd\// } { print >(is_ours ? ours : theirs) }' \
    ours="$scratch/ours.yaml" theirs="$scratch/theirs.yaml" "$scratch/all.yaml"
  grep -qF "$2" "$scratch/theirs.yaml"
  kubectl create --dry-run=server --filename "$scratch/ours.yaml" >"$scratch/printed"
  mentions "service/${service%%[.:]*} created" cat "$scratch/printed"
}

test_outside_parent_charts_render_with_this_one() {
  embeds apisix "kv-etcd.$namespace.svc.cluster.local:2379"
  embeds apisix "kv-etcd.$namespace.svc.cluster.local:2379" --set etcd.auth.rbac.create=true,etcd.auth.rbac.rootPassword=secret
  grep -A1 "name: kv-etcd$" "$scratch/theirs.yaml" | grep -q "key: etcd-root-password"
  grep -q "etcd-root-password: \"$(printf secret | base64)\"" "$scratch/ours.yaml"
  embeds milvus "kv-etcd-0.kv-etcd-headless.$namespace.svc.cluster.local:2379"
  embeds mayastor kv-etcd:2379
}
