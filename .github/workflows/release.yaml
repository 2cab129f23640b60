# A tag vX.Y.Z publishes the image for amd64 and arm64, the chart, and the CLI.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The older Ubuntu, so that the CLI runs on older C libraries too.
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
      - uses: dtolnay/rust-toolchain@master
        with:
          toolchain: "1.95"
      - run: cargo build --workspace --locked --release
      - name: Check that the tag is the version
        run: test "$(target/release/weir --version)" = "weir ${GITHUB_REF_NAME#v}"
      - name: Pack the CLI
        run: |
          mkdir dist cli-archive
          strip -o cli-archive/weir target/release/weir
          cp LICENSE cli-archive/
          ln -s weir cli-archive/kubectl-weir
          tar -C cli-archive -czf "dist/weir-$GITHUB_REF_NAME-$PLATFORM.tar.gz" .
      - if: runner.os == 'Linux'
        run: scripts/image target/release "dist/image-$PLATFORM.tar"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Log in
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
      - name: Push the image
        run: |
          for architecture in amd64 arm64; do
            skopeo copy "docker-archive:dist/image-linux-$architecture.tar" "docker://$IMAGE:$VERSION-$architecture"
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
          rm dist/image-*.tar
      - name: Push the chart
        run: |
          sed -i "s|repository: localhost/weir|repository: $IMAGE|" charts/weir/values.yaml
          helm package charts/weir --version "$VERSION" --app-version "$VERSION" --destination dist
          helm push "dist/weir-$VERSION.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the release
        run: |
          cp crds/*.yaml dist/
          (cd dist && sha256sum -- * >"$RUNNER_TEMP/SHA256SUMS")
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* "$RUNNER_TEMP/SHA256SUMS"
