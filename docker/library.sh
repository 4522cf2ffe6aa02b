# shellcheck shell=sh
# Sourced as libetcd.sh and as etcd-env.sh, by the Job that Bitnami's chart defragments with.

# The init gives etcdctl the password and the certificates, and no argument list shows them.
etcdctl() { etcd-init etcdctl "$@"; }
etcdctl_auth_flags() { :; }
