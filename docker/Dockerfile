# Build from the checkout's root: docker build -f docker/Dockerfile -t etcd-init .
# With no registry, scripts/local-images makes these three.
ARG BUILD_IMAGE=rust:1-bookworm
ARG ETCD_IMAGE=gcr.io/etcd-development/etcd:v3.5.30
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
RUN command -v protoc || (apt-get update && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev)
WORKDIR /build
# Naming the target keeps the static flag away from build scripts and macros.
RUN mkdir .cargo && printf '[build]\ntarget = "%s"\nrustflags = ["-C", "target-feature=+crt-static"]\n' \
      "$(rustc --print host-tuple)" >.cargo/config.toml
ARG PROFILE=release
# Dependencies get a layer of their own.
COPY Cargo.toml Cargo.lock ./
COPY model/Cargo.toml model/
RUN mkdir src && echo 'fn main() {}' >src/main.rs && cargo build --locked --profile "$PROFILE" -p etcd-init
COPY src src
RUN touch src/main.rs && cargo build --locked --profile "$PROFILE" -p etcd-init && cp target/*/"$PROFILE"/etcd-init /etcd-init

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
