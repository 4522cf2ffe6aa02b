# Publishes the images and the chart under whichever repository runs it, in GitHub's registry.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  ETCD_VERSIONS: 3.4.45 3.5.30 3.6.14 3.7.1

jobs:
  build:
    name: ${{ matrix.arch }}
    runs-on: ${{ matrix.arch == 'arm64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    timeout-minutes: 90
    permissions:
      contents: read
      packages: write
    strategy:
      matrix:
        arch: [amd64, arm64]
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the tag is the crate's version
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with: { registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}" }
      - name: Build and push an image for each etcd, with its SBOM and provenance
        run: |
          mkdir dist
          for version in $ETCD_VERSIONS; do
            tag=ghcr.io/${GITHUB_REPOSITORY,,}:${version%.*}-$GITHUB_REF_NAME-$ARCH
            docker buildx build --file docker/Dockerfile --build-arg "ETCD_VERSION=$version" --build-arg "ARCH=$ARCH" \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
              --sbom=true --provenance=true --tag "$tag" --push .
          done
          docker cp "$(docker create "$tag"):/usr/local/bin/etcd-init" "dist/etcd-init-${GITHUB_REF_NAME#v}-linux-$ARCH"
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.arch }}", path: dist }

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The images' own SBOMs cannot see the crates in a static binary.
      - uses: anchore/sbom-action@v0
        with: { file: Cargo.lock, output-file: crates.spdx.json, upload-artifact: false, upload-release-assets: false }
      - uses: actions/download-artifact@v5
        with: { path: dist, merge-multiple: true }
      - uses: azure/setup-helm@v4
      - uses: docker/login-action@v3
        with: { registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}" }
      - name: Join the architectures under one tag
        run: |
          for version in $ETCD_VERSIONS; do
            minor=ghcr.io/${GITHUB_REPOSITORY,,}:${version%.*}
            docker buildx imagetools create --tag "$minor" --tag "$minor-$GITHUB_REF_NAME" \
              "$minor-$GITHUB_REF_NAME"-{amd64,arm64}
            digest=$(docker buildx imagetools inspect "$minor" --format '{{.Manifest.Digest}}')
            echo "$minor-$GITHUB_REF_NAME@$digest" >>dist/images.txt
          done
      - name: Push the chart, which names those images
        run: |
          sed -i "s|^  registry: \"\"|  registry: ghcr.io|; s|^  repository: etcd-init|  repository: ${GITHUB_REPOSITORY,,}|" \
            charts/etcd/values.yaml
          helm package --version "${GITHUB_REF_NAME#v}" --destination dist charts/etcd
          helm push dist/etcd-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY,,}/charts"
      - name: Make the release, with checksums
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mv crates.spdx.json dist/
          sums=$(cd dist && sha256sum -- *)
          echo "$sums" >dist/SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
