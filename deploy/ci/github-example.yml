# A workflow for your own repository. Replace `./` with the repository that you host Flakeline in, and a tag:
# `uses: OWNER/flakeline@v0.1.0`.
name: Tests
on:
  push:
    branches: [main]
  pull_request:
  merge_group:

permissions:
  contents: read

jobs:
  unit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          # The parent commit shows which files the change touches.
          fetch-depth: 2
      - uses: ./
        with:
          url: ${{ vars.FLAKELINE_URL }}
          token: ${{ secrets.FLAKELINE_TOKEN }}
          run: pytest --junitxml=reports/unit.xml
          reports: reports/*.xml
