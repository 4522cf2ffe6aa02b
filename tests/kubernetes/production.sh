# shellcheck shell=bash
# The production example, with a real S3 server. The operators that it needs have no image here, so their resources are
# only defined, and this file issues the certificates that the chart asks cert-manager for.

declare namespace scratch node_address home

define_operators_resources() {
  local kind plural
  for kind in {Certificate,Issuer}.cert-manager.io {PodMonitor,PrometheusRule}.monitoring.coreos.com; do
    plural=${kind%%.*}s
    kubectl apply --filename - >/dev/null <<YAML
--- # Or kubectl would take the brace for JSON.
{ apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: { name: ${plural,,}.${kind#*.} },
  spec: { group: ${kind#*.}, scope: Namespaced, names: { kind: ${kind%%.*}, plural: ${plural,,} },
    versions: [{ name: v1, served: true, storage: true,
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } } }] } }
YAML
  done
  kubectl wait --for condition=Established crd --all >/dev/null
}

# issue SIDE DIRECTORY
issue() {
  local names
  read -ra names < <(kubectl get certificate "kv-etcd-$1" --output 'jsonpath={.spec.dnsNames[*]}{"\n"}')
  make_certificate "$2" "${names[@]}"
  rm "$2/ca.key"
}

issue_when_asked() {
  local side
  for side in client peer; do
    eventually kubectl get certificate "kv-etcd-$side"
    issue "$side" "$scratch/$namespace/$side"
    kubectl create secret generic "kv-etcd-$side-tls" --from-file "$scratch/$namespace/$side" >/dev/null
  done
}

# The two Secrets that the example names are the user's, and are kept outside the cluster.
install_production() {
  kubectl create secret generic etcd-age --from-file "$scratch/identity" >/dev/null
  kubectl create secret generic etcd-s3 >/dev/null \
    --from-literal AWS_ACCESS_KEY_ID=tester --from-literal AWS_SECRET_ACCESS_KEY=plum-stone
  issue_when_asked &
  # One small node has room for three.
  install --values charts/etcd/examples/production.yaml --timeout 6m \
    --set "replicaCount=3,spread=preferred,resources.requests.cpu=10m,resources.requests.memory=64Mi" \
    --set "snapshots.s3.endpoint=http://$node_address:9000"
}

as_app() {
  etcdctl --endpoints "kv-etcd.$namespace.svc.cluster.local:2379" --cacert "$scratch/$namespace/client/ca.crt" \
    --user "app:$(password kv-etcd-user-app)" "$@"
}

restarts_for_a_ca() { kubectl logs --selector app.kubernetes.io/component=member --tail -1 | grep -c 'code="ca-changed"'; }

test_production_comes_back_in_a_new_namespace() {
  local first_password next=$scratch/next step=$scratch/step
  mkdir -p "$home/s3/backups"
  MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD=plum-stone MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on \
    daemon minio server --address "$node_address:9000" "$home/s3"
  age-keygen -o "$scratch/identity" 2>/dev/null
  define_operators_resources
  install_production
  start_writing --cacert "$scratch/$namespace/client/ca.crt"
  settles 3 installed
  as_app put /app/key value >/dev/null
  mentions "permission denied" as_app put /other value

  issue peer "$next"
  cp -r "$scratch/$namespace/peer" "$step"
  cat "$next/ca.crt" >>"$step/ca.crt"
  SECRET=kv-etcd-peer-tls DIRECTORY=$step runbook Rotations 2
  eventually prints 3 restarts_for_a_ca
  settles 3 "added a CA"
  stop_writing

  first_password=$(password)
  eventually is_well
  kubectl delete namespace "$namespace" >/dev/null
  use_namespace "$namespace-again"
  install_production
  fails prints "$first_password" password 2>/dev/null
  connect --cacert "$scratch/$namespace/client/ca.crt"
  prints "kv-etcd-0 kv-etcd-1 kv-etcd-2" voters
  has_every_write
  prints value as_app get /app/key --print-value-only
  step "deleted the namespace, and got all back from one install"
}
