#!/usr/bin/env bash
# Usage: scripts/package-chart.sh IMAGE VERSION FOLDER
#
# Packages the chart with a release's image as its default. VERSION is the tag, such as v1.2.3.
set -euo pipefail

image=$1 version=$2 folder=$3
chart=$(dirname "$0")/../deploy/helm/envoy-rls
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

cp -R "$chart/." "$stage"
sed -e "s|^  repository: .*|  repository: $image|" -e "s|^  tag: .*|  tag: \"$version\"|" "$chart/values.yaml" >"$stage/values.yaml"
helm package "$stage" --version "${version#v}" --app-version "$version" --destination "$folder"
