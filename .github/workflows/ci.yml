name: CI
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt && rustup default 1.100
      - uses: actions/setup-go@v6
        with: {go-version: "1.27", cache: false}
      - uses: actions/setup-java@v5
        with: {distribution: temurin, java-version: 25}
      - uses: actions/setup-node@v5
        with: {node-version: 26}
      - uses: actions/setup-python@v6
        with: {python-version-file: .python-version}
      - uses: actions/cache@v4
        with:
          path: ~/.cache/flakeline
          key: servers-${{ hashFiles('crates/store/src/embedded/library.rs', 'tests/src/kafka/pom.xml', 'xtask/src/setup.rs') }}
      - run: bash .ci/run
