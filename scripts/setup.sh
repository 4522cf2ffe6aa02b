# shellcheck shell=bash
# Sourced by the other scripts: moves to the checkout and fetches what a build needs.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
unset TEST_ETCDS

# ETCD names builds of etcd, with commas between them: each a version, or a directory that has etcd and its tools.
# Tests run the first. Those of upgrades run the first of each minor version.
IFS=, read -ra named_etcds <<<"${ETCD:-3.5.30}"
for place in "${!named_etcds[@]}"; do
  [[ ${named_etcds[place]} != */* ]] || named_etcds[place]=$(cd "$OLDPWD" && realpath -m "${named_etcds[place]}")
done
# shellcheck disable=SC2034 # used by the scripts that source this
main_etcd=${named_etcds[0]}
# Debian has these, and some tests are about their own faults.
# shellcheck disable=SC2034
old_etcds=(3.5.30 3.5.16 3.4.23)
current_etcds=(3.6.14 3.7.1)
# shellcheck disable=SC2034
released_commit=428948c
# shellcheck disable=SC2034
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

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

etcd_directory() {
  if [[ $1 == */* ]]; then echo "$1"; else echo "$PWD/.tools/etcd-$1"; fi
}

etcd_version() {
  ETCD_UNSUPPORTED_ARCH=$arch "$(etcd_directory "$1")/etcd" --version | sed -n 's/^etcd Version: //p' | grep . ||
    { echo "$0: ETCD names $1, where no etcd runs; name a version, or a directory that has etcd" >&2 && exit 1; }
}

# set_up ETCD_OR_TOOL...: fetches them, and lists each etcd in TEST_ETCDS.
set_up() {
  local name version
  need cargo "Rust, from https://rustup.rs"
  need cc "a C compiler"
  need curl "curl"
  need xz "xz"
  scripts/get-tools "$@"
  export PROTOC=$PWD/.tools/protoc/bin/protoc
  for name; do
    [[ $name == */* || $name == 3.* ]] || continue
    version=$(etcd_version "$name") || exit
    TEST_ETCDS+="$version=$(etcd_directory "$name")"$'\n'
  done
  export TEST_ETCDS
}

# Adds an etcd 3.6 and a 3.7, unless ETCD has named them. Only etcd's own releases have those, so this fails where they
# cannot be downloaded.
set_up_current_etcds() {
  local version status=0
  for version in "${current_etcds[@]}"; do
    grep -q "^${version%.*}\." <<<"$TEST_ETCDS" && continue
    if scripts/get-tools "$version"; then set_up "$version"; else status=1; fi
  done
  return $status
}

# For tests that run real members, each in a PID namespace of its own.
set_up_members() {
  need unshare util-linux
  if ((EUID != 0)) && ! unshare --user --map-root-user --pid --fork --mount-proc true; then
    echo "$0: the tests need PID namespaces; allow unprivileged user namespaces, or run as root" >&2
    exit 1
  fi
  # Most tests wait on raft's timers, so several fit on one core.
  export RUST_TEST_THREADS=${RUST_TEST_THREADS:-$((4 * $(nproc) > 16 ? 16 : 4 * $(nproc)))}
}

# `cargo test`. Disks that can lose power are mounted where only that run sees them.
cargo_test() {
  [[ -n ${TEST_FILE_SYSTEM:-} ]] || { cargo test --locked "$@"; return; }
  ((EUID == 0)) || { echo "$0: TEST_FILE_SYSTEM=$TEST_FILE_SYSTEM needs root, for loop devices" >&2 && exit 1; }
  need "mkfs.$TEST_FILE_SYSTEM" "e2fsprogs or xfsprogs, and set TEST_FILE_SYSTEM to ext4 or xfs"
  unshare --mount cargo test --locked "$@"
}

# Has the test harness run INIT, or else the static release build.
use_release_build() {
  [[ -n ${INIT:-} ]] || scripts/build-static .tools/etcd-init-static
  ETCD_INIT_UNDER_TEST=$(realpath "${INIT:-.tools/etcd-init-static}")
  export ETCD_INIT_UNDER_TEST
}

# debian_image TAG PACKAGE...: like debian:bookworm-slim, with those packages. Made once.
debian_image() {
  local packages=${*:2}
  docker image inspect "$1" >/dev/null 2>&1 && return
  need mmdebstrap mmdebstrap
  mmdebstrap --quiet --variant=minbase --include="${packages:-bash}" \
    --dpkgopt='path-exclude=/usr/share/'{doc,info,locale,man}'/*' bookworm - "deb $(debian_repository) bookworm main" |
    docker import - "$1" >/dev/null
}

# add_to_image BASE DIRECTORY TAG
add_to_image() {
  printf 'FROM %s\nCOPY . /\n' "$1" | docker build --quiet --network none --file - --tag "$3" "$2" >/dev/null
}

# local_image TAG ETCD_VERSION: the project's image, built with no registry.
local_image() {
  local arguments
  arguments=$(scripts/local-images "$2") || return
  # shellcheck disable=SC2086 # one word for each build argument
  docker build --quiet --network none $arguments --file docker/Dockerfile --tag "$1" . >/dev/null
}
