# shellcheck shell=bash
# Makes this container a one-node Kubernetes.

node_address=10.244.0.1
home=/var/lib/node
export KUBECONFIG=$home/kubeconfig PATH=$PWD/.tools/bin:$PWD/.tools/etcd-3.5.30:$PATH

daemon() { "$@" >"/var/log/$1.log" 2>&1 & }

prepare_node() {
  local setting
  mkdir -p "$home" /etc/cni/net.d
  mount --make-rshared /
  # The groups are this container's own. The kernel's log is not, and the kubelet only has to open it.
  findmnt --list --noheadings --output TARGET --types cgroup,cgroup2 | xargs -n1 mount -o remount,bind,rw
  ln -s null /dev/kmsg
  # The kubelet sets these, and they are the whole machine's.
  for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
    cat "/proc/sys/$setting" >"$home/${setting##*/}"
    mount --bind "$home/${setting##*/}" "/proc/sys/$setting"
  done
  # Under cgroup v2, a group that has processes can have no children with limits.
  if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
    mkdir /sys/fs/cgroup/init
    xargs -n1 </sys/fs/cgroup/cgroup.procs >/sys/fs/cgroup/init/cgroup.procs 2>/dev/null || true
    sed 's/[a-z]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
  fi
  ip link add pods address 02:00:00:00:00:01 type bridge
  ip address add "$node_address/24" dev pods
  ip link set pods up
  ip route add default dev pods
  cat >/etc/cni/net.d/pods.conflist <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
JSON
}

start_control_plane() {
  openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout "$home/ca.key" -out "$home/ca.crt" 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kubernetes -keyout "$home/key" -out "$home/crt" \
    -CA "$home/ca.crt" -CAkey "$home/ca.key" -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=IP:$node_address,IP:10.96.0.1" 2>/dev/null
  echo admin-token,admin,1,system:masters >"$home/tokens.csv"
  cat >"$KUBECONFIG" <<YAML
{ apiVersion: v1, kind: Config, current-context: node,
  clusters: [{ name: node, cluster: { server: "https://$node_address:6443", certificate-authority: $home/ca.crt } }],
  users: [{ name: admin, user: { token: admin-token } }],
  contexts: [{ name: node, context: { cluster: node, user: admin } }] }
YAML
  chmod 600 "$KUBECONFIG"
  daemon etcd --data-dir "$home/etcd" --unsafe-no-fsync
  daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$node_address" \
    --tls-cert-file "$home/crt" --tls-private-key-file "$home/key" --token-auth-file "$home/tokens.csv" \
    --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer https://node \
    --service-account-key-file "$home/key" --service-account-signing-key-file "$home/key" \
    --kubelet-preferred-address-types InternalIP
  eventually kubectl get --raw /readyz
  daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --root-ca-file "$home/ca.crt" --service-account-private-key-file "$home/key" --kube-api-qps 200
  daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
}

start_kubelet() {
  cat >"$home/containerd.toml" <<TOML
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/etcd-init-local/pause:1"
restrict_oom_score_adj = true
cni.bin_dir = "/usr/lib/cni"
TOML
  cat >"$home/kubelet.yaml" <<YAML
--- # Or the kubelet would take the brace for JSON.
{ apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, failSwapOn: false, failCgroupV1: false, oomScoreAdj: 0,
  resolvConf: "", syncFrequency: 5s,
  clusterDNS: [$node_address], clusterDomain: cluster.local, cgroupsPerQOS: false, enforceNodeAllocatable: [],
  imageGCHighThresholdPercent: 100, evictionHard: { nodefs.available: "0%" }, localStorageCapacityIsolation: false,
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }, authorization: { mode: AlwaysAllow } }
YAML
  daemon containerd --config "$home/containerd.toml"
  eventually ctr version
  ctr --namespace k8s.io images import /images.tar >/dev/null
  daemon kubelet --config "$home/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$node_address"
  daemon kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr 10.244.0.0/24 --conntrack-max-per-core 0 --oom-score-adj 0
  eventually kubectl wait --for condition=Ready --timeout 1s node/node
}

# serve_dns SECONDS: answers are cached for so long, so members meet stale ones. kubeadm's setting is 30.
serve_dns() {
  cat >"$home/Corefile" <<COREFILE
. {
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $KUBECONFIG
    ttl $1
  }
  cache $1
}
COREFILE
  [[ -z ${dns_server:-} ]] || { kill "$dns_server" && wait "$dns_server"; }
  daemon coredns -conf "$home/Corefile"
  dns_server=$!
  eventually grep -q CoreDNS- /var/log/coredns.log
}

# In place of a provisioner: each claim takes an empty one.
add_volumes() {
  local number
  kubectl create --filename - >/dev/null <<YAML
--- # Or kubectl would take the brace for JSON.
{ apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: kubernetes.io/no-provisioner, allowVolumeExpansion: true,
  metadata: { name: local, annotations: { storageclass.kubernetes.io/is-default-class: "true" } } }
YAML
  for number in $(seq 100); do
    mkdir -p "$home/volumes/$number"
    cat <<YAML
---
{ apiVersion: v1, kind: PersistentVolume, metadata: { name: volume-$number },
  spec: { storageClassName: local, capacity: { storage: 20Gi },
    accessModes: [ReadWriteOnce, ReadWriteMany], local: { path: $home/volumes/$number },
    nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key: kubernetes.io/hostname, operator: Exists }] }] } } } }
YAML
  done | kubectl create --filename - >/dev/null
}

start_node() {
  prepare_node
  start_control_plane
  start_kubelet
  add_volumes
}
