# Build from the checkout's root:
#   docker build -f docker/Dockerfile --build-arg ETCD_VERSION=3.5.30 --build-arg ARCH=amd64 -t etcd-init:3.5 .
# With no registry, scripts/local-images makes the two base images.
ARG BUILD_IMAGE=rust:1-bookworm
ARG BASE_IMAGE=debian:bookworm-slim
ARG ARCH=${TARGETARCH:-amd64}

# Nothing is compiled if this image already has /etcd-init.
FROM --platform=linux/${ARCH} ${BUILD_IMAGE} AS build
WORKDIR /build
RUN [ -e /etcd-init ] || command -v protoc \
    || { apt-get update && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev; }
# Dependencies get a layer of their own.
COPY Cargo.toml Cargo.lock scripts/build-static ./
COPY model/Cargo.toml model/
RUN [ -e /etcd-init ] || { mkdir src && echo 'fn main() {}' >src/main.rs && ./build-static /dev/null; }
COPY src src
RUN [ -e /etcd-init ] || { touch src/main.rs && ./build-static /etcd-init; }

ARG ARCH
ARG ETCD_VERSION=3.5.30
ARG ETCD_SHA256
ARG ETCD_RELEASES
COPY docker/lay-out docker/script docker/library.sh docker/get-etcd docker/etcd.sha256 LICENSE docker/
RUN docker/lay-out /image /etcd-init "$ETCD_VERSION" "$ARCH"

FROM --platform=linux/${ARCH} ${BASE_IMAGE}
COPY --from=build /image /
# Group 0 may write, so that any UID can run it.
RUN groupadd --gid 1001 etcd && useradd --uid 1001 --gid etcd --no-create-home --home-dir / etcd \
    && install -d -o 1001 -g 0 -m 0775 /bitnami/etcd /bitnami/etcd/data /snapshots /init-snapshot \
        /opt/bitnami/etcd /opt/bitnami/etcd/conf \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
ENV HOME=/ PATH=/opt/bitnami/common/bin:/opt/bitnami/etcd/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
WORKDIR /opt/bitnami/etcd
USER 1001:0
EXPOSE 2379 2380
ENTRYPOINT ["/opt/bitnami/scripts/etcd/entrypoint.sh"]
CMD ["/opt/bitnami/scripts/etcd/run.sh"]
