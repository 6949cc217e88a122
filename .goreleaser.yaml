# The archives of a release, with their checksums, SBOMs and signature. `make dist` builds the same without the last two.
version: 2
project_name: envoy-rls
dist: dist

builds:
  - &program
    id: envoy-rls
    main: ./cmd/envoy-rls
    binary: envoy-rls
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    tags: [grpcnotrace] # see LINK in the Makefile
    ldflags: ["-s -w -X envoy-rls/internal/cli.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
  - <<: *program
    id: rls-bench
    main: ./cmd/rls-bench
    binary: rls-bench

archives:
  - name_template: "envoy-rls_v{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    wrap_in_directory: true
    files: ["*.md", docs, envoy, examples]

snapshot:
  version_template: '{{ trimprefix .Env.VERSION "v" }}'

checksum:
  name_template: checksums.txt

sboms:
  - artifacts: archive

# The checksums cover every other file. The signature is keyless: it names the workflow that made it.
signs:
  - artifacts: checksum
    cmd: cosign
    signature: "${artifact}.sigstore.json"
    args: [sign-blob, --yes, "--bundle=${signature}", "${artifact}"]

changelog:
  disable: true

release:
  prerelease: auto
  header: CHANGELOG.md says what changes, and what to do before you update.
