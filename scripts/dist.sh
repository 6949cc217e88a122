#!/usr/bin/env bash
# Usage: scripts/dist.sh FOLDER VERSION LDFLAGS OS/ARCH...
#
# Writes one archive for each platform, and their checksums. Run it through
# `make dist`, which sets the flags that make the binaries static.
set -euo pipefail

dist=$1 version=$2 ldflags=$3
shift 3
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$dist"

archives=()
for platform; do
  os=${platform%/*} arch=${platform#*/}
  name=envoy-rls_${version}_${os}_${arch}
  GOOS=$os GOARCH=$arch go build -ldflags "$ldflags" -o "$stage/$name/" ./cmd/...
  cp -R ./*.md docs envoy examples "$stage/$name/"
  tar -czf "$dist/$name.tar.gz" -C "$stage" "$name"
  archives+=("$name.tar.gz")
done

cd "$dist"
if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
"${sum[@]}" "${archives[@]}" | tee checksums.txt
