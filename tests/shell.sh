# shellcheck shell=bash
# What the tests of the image and of the chart share.

# For a trap on ERR.
trace() {
  local depth=0
  while caller $((depth++)); do :; done >&2
}

expect() {
  [[ $1 == "$2" ]] || { echo "expected '$2', got '$1'" >&2 && return 1; }
}

# prints TEXT COMMAND...
prints() { expect "$("${@:2}")" "$1"; }

# mentions TEXT COMMAND...: on either stream, whatever its status.
mentions() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output == *"$1"* ]] || { echo "expected '$1' in: $output" >&2 && return 1; }
}

fails() {
  ! "$@" || { echo "expected a failure of: $*" >&2 && return 1; }
}

# At the deadline it shows the command's output.
eventually() {
  local deadline=$((SECONDS + ${TEST_DEADLINE_SECONDS:-150}))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { "$@" && return; } || return
    sleep 0.5
  done
}

# make_certificate DIRECTORY NAME...: ca.crt, and tls.crt with tls.key for those DNS names.
make_certificate() {
  local names key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)
  names=$(printf 'DNS:%s,' "${@:2}")
  mkdir -p "$1"
  openssl req -x509 "${key[@]}" -subj /CN=ca -keyout "$1/ca.key" -out "$1/ca.crt" 2>/dev/null
  openssl req -x509 "${key[@]}" -subj /CN=member -CA "$1/ca.crt" -CAkey "$1/ca.key" -keyout "$1/tls.key" \
    -out "$1/tls.crt" -addext basicConstraints=CA:FALSE -addext "subjectAltName=${names%,}" 2>/dev/null
  chmod 644 "$1/tls.key"
}

# lacks_none ACKNOWLEDGED: every line of that file is among the keys on standard input.
lacks_none() {
  local lost
  lost=$(comm -23 <(sort "$1") <(sort))
  [[ -s $1 && -z $lost ]] || { echo "lost, of $(wc -l <"$1") acknowledged writes: $lost" >&2 && return 1; }
}

# has_lines FILE COUNT
has_lines() { (($(wc -l <"$1") >= $2)); }

# grows FILE: by five lines.
grows() { eventually has_lines "$1" $(($(wc -l <"$1") + 5)); }
