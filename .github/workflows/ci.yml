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
      - uses: actions/cache@v4
        with:
          path: ~/.cache/flakeline
          key: servers-${{ hashFiles('crates/store/src/embedded/library.rs', 'tests/src/kafka/pom.xml', 'xtask/src/setup.rs') }}
      - run: bash .ci/run
