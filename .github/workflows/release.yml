name: Release
on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {program: flakeline, target: x86_64-unknown-linux-musl, runner: ubuntu-24.04}
          - {program: flakeline, target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm}
          - {program: flakeline, target: x86_64-apple-darwin, runner: macos-15}
          - {program: flakeline, target: aarch64-apple-darwin, runner: macos-15}
          - {program: flakeline, target: x86_64-pc-windows-msvc, runner: windows-2025}
          # On the oldest runners, whose C library is the oldest that the server will need.
          - {program: flakeline-server, target: x86_64-unknown-linux-gnu, runner: ubuntu-22.04}
          - {program: flakeline-server, target: aarch64-unknown-linux-gnu, runner: ubuntu-22.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      PROGRAM: ${{ matrix.program }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: The action finds its release by the version in Cargo.toml
        run: grep "^version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - if: endsWith(matrix.target, '-musl')
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: rustup toolchain install 1.100 --profile minimal --target "$TARGET"
      - run: cargo +1.100 build --release --locked --package "$PROGRAM" --target "$TARGET"
      - name: Pack
        env:
          FILE: ${{ matrix.program }}${{ runner.os == 'Windows' && '.exe' || '' }}
        run: tar -czf "$PROGRAM-$TARGET.tar.gz" LICENSE -C "target/$TARGET/release" "$FILE"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.program }}-${{ matrix.target }}
          path: "*.tar.gz"

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Add the chart, the installer and the checksums
        working-directory: dist
        run: |
          helm package ../helm/flakeline --version "${GITHUB_REF_NAME#v}" --app-version "${GITHUB_REF_NAME#v}"
          cp ../deploy/ci/install.sh .
          sha256sum -- * >../SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
