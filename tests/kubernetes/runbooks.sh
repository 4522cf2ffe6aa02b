# shellcheck shell=bash
# Each incident of the manual's runbooks, mended by the commands that stand there.

declare namespace scratch common

was_printed() { mentions "$1" cat "$scratch/printed"; }
has_value() { prints "$2" on 0 etcdctl get "$1" --print-value-only; }

# lose_claims_unready POD...: their successors run, and may have to wait.
lose_claims_unready() {
  local pod
  kubectl delete pvc --wait=false "${@/#/data-}" >/dev/null
  kubectl delete pod "$@" >/dev/null
  for pod; do eventually kubectl exec "$pod" -- etcd-init health live; done
}

test_runbooks_for_lost_members_and_data() {
  local when
  install --set snapshots.enabled=true,snapshots.window=1h
  start_writing
  eventually is_well
  runbook Runbooks 1
  was_printed "is a voter of cluster"
  runbook "A dead node" 1
  settles 3 "replaced a member"

  lose_claims_unready kv-etcd-{1,2}
  eventually mentions 'Runbook: "Lost quorum"' on 0 status
  eventually runbook "Lost quorum" 1
  settles 3 "recovered from lost quorum"
  stop_writing

  on 0 etcdctl put /app/key wanted >/dev/null
  eventually is_well
  runbook "Stale backups" 1
  was_printed Passed
  when=$(date --utc +%FT%T.%NZ)
  on 0 status >/dev/null
  on 0 etcdctl del /app/key >/dev/null
  on 0 etcdctl put later "" >/dev/null
  eventually mentions later on 0 snapshot get later
  WHEN=$when runbook "A mistaken delete" 1
  has_value /app/key wanted
  WHEN=$when runbook "A mistaken delete" 2
  was_printed "Done. The new cluster"
  prints "" on 0 etcdctl get later
  step "undid a delete in both ways"

  on 0 etcdctl put /app/key last >/dev/null
  eventually mentions last on 0 snapshot get /app/key
  lose_claims_unready kv-etcd-{0,1,2}
  runbook "All volumes lost" 1
  eventually has_value /app/key last
  runbook "All volumes lost" 2
  step "restored after every volume was lost"

  helm get values kv --output yaml | sed '/^snapshots:/,$d' >"$scratch/values.yaml"
  eventually is_well
  VALUES=$scratch/values.yaml runbook "Moving a cluster" 1
  prints last kubectl exec next-etcd-2 -- etcd-init etcdctl get /app/key --print-value-only
}

test_runbooks_for_upkeep() {
  local first_password
  helm install kv charts/etcd "${common[@]}" --set image.tag=3.4.23,env.ETCD_QUOTA_BACKEND_BYTES=4194304 \
    --wait --hide-notes >/dev/null
  on 0 etcdctl put key before >/dev/null
  NEXT=3.5.30 runbook "An upgrade and its rollback" 1
  eventually mentions '"etcdcluster":"3.5' kubectl get --raw "/api/v1/namespaces/$namespace/pods/kv-etcd-0:2379/proxy/version"
  on 0 etcdctl put key after >/dev/null
  FORMER=3.4 runbook "An upgrade and its rollback" 2
  eventually has_rolled 3
  has_value key before
  step "upgraded, and rolled back"

  connect
  until head -c 500000 /dev/zero | tr '\0' x | { ctl put key 2>&1 || true; } | grep -q "space exceeded"; do :; done
  eventually mentions 'Runbook: "A full database"' on 0 status
  runbook "A full database" 1
  eventually ctl put key small
  runbook "A full database" 2
  runbook "A slow member" 2
  eventually has_rolled 3
  runbook "A slow member" 1
  runbook "A CORRUPT alarm" 1
  step "made room in a full database"

  start_writing
  runbook "A full volume" 1
  was_printed Deleted
  runbook "A full volume" 2
  prints 16Gi kubectl get statefulset kv-etcd --output 'jsonpath={..volumeClaimTemplates[0]..storage}'
  settles 3 "grew the volumes"
  stop_writing

  first_password=$(password)
  runbook Rotations 1
  fails prints "$first_password" password 2>/dev/null
  connect
  eventually ctl get key
  eventually is_well
  ctl user passwd root --interactive=false <<<forgotten >/dev/null
  mentions 'Runbook: "A lost root password"' on 0 status
  runbook "A lost root password" 1
  eventually ctl get key
  step "rotated the root password, and got a lost one back"
}
