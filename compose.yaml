# Three members for trying things out: docker compose up --build --wait
# They must start together, so none of them has depends_on.
x-member: &member
  image: ${IMAGE:-etcd-init}
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  healthcheck:
    test: [CMD, etcd-init, health, ready]
    interval: 2s
    start_period: 30s

x-settings: &settings
  # For anything but a trial, replace this with ETCD_ROOT_PASSWORD_FILE.
  ALLOW_NONE_AUTHENTICATION: "yes"
  ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
  ETCD_INITIAL_CLUSTER: etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380,etcd-3=http://etcd-3:2380
  ETCD_AUTO_COMPACTION_RETENTION: 1h

services:
  etcd-1:
    <<: *member
    build: { context: ., dockerfile: docker/Dockerfile }
    environment:
      <<: *settings
      ETCD_NAME: etcd-1
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-1:2379
    volumes: [data-1:/bitnami/etcd]
    ports: ["127.0.0.1:${CLIENT_PORT:-2379}:2379"]
  etcd-2:
    <<: *member
    environment:
      <<: *settings
      ETCD_NAME: etcd-2
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-2:2379
    volumes: [data-2:/bitnami/etcd]
  etcd-3:
    <<: *member
    environment:
      <<: *settings
      ETCD_NAME: etcd-3
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-3:2379
    volumes: [data-3:/bitnami/etcd]

volumes:
  data-1:
  data-2:
  data-3:
