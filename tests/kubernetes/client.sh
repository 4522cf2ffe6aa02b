# shellcheck shell=bash
# A real client on a release: a second kube-apiserver.

declare scratch home node_address

second() { kubectl --server "https://$node_address:7443" --namespace default "$@"; }
# From its watch cache, which only its watch on etcd keeps up to date.
cached() { second get --raw '/api/v1/namespaces/default/configmaps?resourceVersion=0'; }

# is_watched NAME
is_watched() {
  eventually second create configmap "$1"
  eventually mentions "\"name\":\"$1\"" cached
}

test_a_kube_apiserver_runs_through_a_roll_a_replacement_and_a_recovery() {
  local server version
  install --values charts/etcd/examples/snapshots-volume.yaml --set auth.enabled=false
  kube-apiserver --etcd-servers "http://$(kubectl get service kv-etcd --output 'jsonpath={.spec.clusterIP}'):2379" \
    --secure-port 7443 --advertise-address "$node_address" --endpoint-reconciler-type none \
    --tls-cert-file "$home/crt" --tls-private-key-file "$home/key" --token-auth-file "$home/tokens.csv" \
    --service-cluster-ip-range 10.97.0.0/24 --service-account-issuer https://node \
    --service-account-key-file "$home/key" --service-account-signing-key-file "$home/key" >/var/log/second.log 2>&1 &
  server=$!
  is_watched installed
  second get configmaps --watch --output name >"$scratch/watched" 2>&1 &

  upgrade --set env.ETCD_SNAPSHOT_COUNT=5000
  eventually has_rolled 3
  is_watched rolled
  lose_claims kv-etcd-1
  is_watched replaced
  eventually prints "configmap/installed configmap/rolled configmap/replaced" xargs --arg-file "$scratch/watched"
  step "one watch lasted through a roll and a replacement"

  on 0 snapshot save >/dev/null
  is_watched lost
  version=$(second get configmap lost --output 'jsonpath={.metadata.resourceVersion}')
  lose_claims kv-etcd-{0,1,2}
  is_watched recovered
  fails mentions '"name":"lost"' cached 2>/dev/null
  mentions '"name":"replaced"' cached
  mentions '"code":410' second get --raw "/api/v1/namespaces/default/configmaps?watch=1&timeoutSeconds=5&resourceVersion=$version"
  step "after a recovery, its watches read everything anew"
  kill "$server"
}
