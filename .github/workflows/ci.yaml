name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # .ci/run wants root on Debian. Debian 12 has Redis 7.0, the oldest that is supported.
    container:
      image: golang:1.26-bookworm
      options: --init --shm-size=1g
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The tests of upgrades build earlier commits.
          persist-credentials: false
      - run: git config --global --add safe.directory '*'
      - run: apt-get -qq update && apt-get -qq install --yes --no-install-recommends bzip2 python3-pip
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run
