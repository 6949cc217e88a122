# A tag such as v1.2.3 is published under the repository that this runs in. It needs no secret.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+", "v[0-9]+.[0-9]+.[0-9]+-*"]

permissions:
  contents: read

jobs:
  checks:
    uses: ./.github/workflows/ci.yaml

  image-and-chart:
    needs: checks
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write
      id-token: write # for keyless signatures
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Name the image, in lower case as registries demand
        run: echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - uses: sigstore/cosign-installer@v4.0.0
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3 # Helm and Cosign use this login too.
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          build-args: VERSION=${{ github.ref_name }}
          tags: ${{ env.IMAGE }}:${{ github.ref_name }}
          labels: org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
          sbom: true
          push: true
      - name: Sign the image
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: cosign sign --yes "$IMAGE@$DIGEST"
      - name: Publish and sign the chart
        shell: bash
        run: |
          make chart IMAGE="$IMAGE" VERSION="$GITHUB_REF_NAME"
          helm push dist/envoy-rls-*.tgz "oci://$IMAGE/charts" 2>&1 | tee pushed.txt
          cosign sign --yes "$IMAGE/charts/envoy-rls@$(sed -n 's/^Digest: //p' pushed.txt)"

  # Last, so that a release appears only once its image and chart are there.
  archives:
    needs: image-and-chart
    runs-on: ubuntu-latest
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
      - uses: sigstore/cosign-installer@v4.0.0
      - uses: anchore/sbom-action/download-syft@v0
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: "~> v2"
          args: release --clean
        env:
          GITHUB_TOKEN: ${{ github.token }}
