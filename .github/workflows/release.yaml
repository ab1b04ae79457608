# A tag such as v0.1.0 is built and published. A run that is started by hand only builds. See docs/releasing.md.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions: {}

jobs:
  # The build runs the dependencies' code, so its token can write nothing.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install the tools
        run: |
          rustup toolchain install 1.95 --profile minimal --target x86_64-unknown-linux-musl,aarch64-unknown-linux-musl
          rustup default 1.95
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends qemu-user-static
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild==0.24.0 ziglang==0.15.2
          echo "$RUNNER_TEMP/zig/bin" >> "$GITHUB_PATH"
      - name: Build
        env:
          TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
        run: IMAGE_REPOSITORY="ghcr.io/${GITHUB_REPOSITORY,,}" .ci/release
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: target/dist
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Check the files
        run: sha256sum --check SHA256SUMS
      - name: Log in
        run: |
          skopeo login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
      - name: Publish
        run: |
          version=${GITHUB_REF_NAME#v}
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$version
          charts=oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts
          skopeo copy --all --digestfile digest "oci-archive:tenon-$version-image.tar" "docker://$image"
          helm push "tenon-$version.tgz" "$charts"
          helm push "tenon-crd-$version.tgz" "$charts"

          cat > notes.md <<END
          Read [the changelog]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md) before you upgrade.

          - Image: \`$image@$(cat digest)\`
          - Charts: \`$charts/tenon\` and \`$charts/tenon-crd\`
          END
          options=(--repo "$GITHUB_REPOSITORY" --verify-tag --title "Tenon $version" --notes-file notes.md)
          [[ $version != *-* ]] || options+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${options[@]}" tenon-* SHA256SUMS
