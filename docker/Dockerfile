# Build from the checkout's root: docker build -f docker/Dockerfile -t etcd-init .
# With no registry, scripts/local-images makes these three.
ARG BUILD_IMAGE=rust:1-bookworm
ARG ETCD_IMAGE=gcr.io/etcd-development/etcd:v3.5.30
ARG BASE_IMAGE=debian:bookworm-slim

# Nothing is compiled if this image already has /etcd-init.
FROM ${BUILD_IMAGE} AS build
WORKDIR /build
RUN [ -e /etcd-init ] || command -v protoc \
    || { apt-get update && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev; }
COPY scripts/build-static /usr/local/bin/
# Dependencies get a layer of their own.
COPY Cargo.toml Cargo.lock ./
COPY model/Cargo.toml model/
RUN [ -e /etcd-init ] || { mkdir src && echo 'fn main() {}' >src/main.rs && build-static /dev/null; }
COPY src src
RUN [ -e /etcd-init ] || { touch src/main.rs && build-static /etcd-init; }

FROM ${ETCD_IMAGE} AS etcd

FROM ${BASE_IMAGE}
# Group 0 may write, so that any UID can run it.
RUN groupadd --gid 1001 etcd && useradd --uid 1001 --gid etcd --no-create-home --home-dir / etcd \
    && install -d -o 1001 -g 0 -m 0775 /bitnami/etcd /bitnami/etcd/data /opt/bitnami/etcd/conf /snapshots
COPY --from=etcd /usr/local/bin/etcd* /usr/local/bin/
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /etcd-init /usr/local/bin/
USER 1001:0
EXPOSE 2379 2380
ENTRYPOINT ["/usr/local/bin/etcd-init"]
