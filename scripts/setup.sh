# shellcheck shell=bash
# Sourced by the other scripts: moves to the checkout and fetches what a build needs.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# shellcheck disable=SC2034 # used by the scripts that source this
etcd_versions=(3.5.30 3.5.16 3.4.23)

# need PROGRAM WHERE_IT_COMES_FROM
need() {
  command -v "$1" >/dev/null || { echo "$0: $1 is missing; install $2" >&2 && exit 1; }
}

# The machine's own apt repository. Fails on anything but Debian.
debian_repository() {
  grep -qx 'ID=debian' /etc/os-release 2>/dev/null || return 1
  # shellcheck disable=SC2016 # apt expands this, not the shell
  apt-get indextargets --no-release-info --format '$(REPO_URI)' | awk '/^http/ && !/security/ && !found++' | grep .
}

# set_up ETCD_VERSION...
set_up() {
  need cargo "Rust, from https://rustup.rs"
  need cc "a C compiler"
  need curl "curl"
  need xz "xz"
  scripts/get-tools "$@"
  export PROTOC=$PWD/.tools/protoc/bin/protoc
}
