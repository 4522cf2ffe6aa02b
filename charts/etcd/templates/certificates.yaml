{{- include "etcd.prepare" . }}
{{- $name := include "etcd.name" . }}
{{- $domain := include "etcd.domain" . }}
{{- with $manager := .Values.tls.certManager }}
{{- if and .enabled (not .issuerRef) }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "etcd.metadata" (list $ "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}

{{- range $side := list "client" "peer" }}
{{- $tls := get $.Values.tls $side }}
{{- if and $manager.enabled $tls.enabled (not $tls.secretName) (not $tls.auto) }}
{{- $authority := printf "%s-%s-ca" $name $side }}
{{- if not $manager.issuerRef }}
---
# One for each side, so that no client's certificate passes for a member's.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "etcd.metadata" (list $ (printf "-%s-ca" $side)) | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $authority }}
  secretName: {{ $authority }}
  duration: 175200h
  # A new key would replace the CA in one step, which pauses the cluster.
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  issuerRef: { kind: Issuer, name: {{ $name }}-self-signed }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "etcd.metadata" (list $ (printf "-%s-ca" $side)) | nindent 2 }}
spec:
  ca:
    secretName: {{ $authority }}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "etcd.metadata" (list $ (printf "-%s" $side)) | nindent 2 }}
spec:
  secretName: {{ include "etcd.tlsSecret" (list $ $side) }}
  # No common name: etcd would take it for a user's.
  subject:
    organizations: [{{ $name }}]
  dnsNames:
    - {{ $domain }}
    - "*.{{ $domain }}"
    {{- if eq $side "client" }}
    - {{ $name }}
    - {{ $name }}.{{ $.Release.Namespace }}
    - {{ $name }}.{{ $.Release.Namespace }}.svc
    - {{ include "etcd.serviceHost" $ }}
    {{- range $manager.extraDnsNames }}
    - {{ quote . }}
    {{- end }}
  {{- with $manager.extraIpAddresses }}
  ipAddresses: {{ toJson . }}
  {{- end }}
    {{- end }}
  usages: [digital signature, server auth, client auth]
  privateKey: { algorithm: ECDSA, size: 256 }
  issuerRef: {{ $manager.issuerRef | default (dict "kind" "Issuer" "name" $authority) | toJson }}
{{- end }}
{{- end }}
{{- end }}
