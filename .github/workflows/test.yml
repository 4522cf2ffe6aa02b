name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile default && rustup default stable
      - run: scripts/lint

  test:
    name: etcd ${{ matrix.etcd }}, ${{ matrix.arch }}
    runs-on: ${{ matrix.arch == 'arm64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        arch: [amd64, arm64]
        etcd: [3.4.23, 3.5.30, 3.6.14, 3.7.1]
    env:
      ETCD: ${{ matrix.etcd }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal && rustup default stable
      # Each member runs in namespaces of its own, which Ubuntu allows only to root by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # scripts/get-tools has the hashes of these servers for amd64 alone.
      - if: matrix.arch == 'arm64'
        uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: servers
          create-args: --channel conda-forge minio-server age kubernetes-server kubernetes-helm
      - if: matrix.arch == 'arm64'
        run: install -D -t .tools/bin "$MAMBA_ROOT_PREFIX"/envs/servers/bin/{minio,age,age-keygen,kube-apiserver,helm}
      # The tests of upgrades are left out where these cannot be had. Here that must fail.
      - run: scripts/get-tools 3.6.14 3.7.1
      - run: scripts/test
