apiVersion: v2
name: etcd
description: An etcd cluster that forms, scales, mends and recovers by itself, under etcd-init
type: application
version: 0.1.0
appVersion: "3.5"
kubeVersion: ">=1.25.0-0"
keywords: [etcd, database, key-value]
