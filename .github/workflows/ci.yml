name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.server || 'local server' }}
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        # Empty: esstack's own local server. A version: that image, through testcontainers.
        server: ["", "8.19.21", "9.2.0"]
    env:
      ESSTACK_TEST_IMAGE: ${{ matrix.server }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # tests/released runs a released version from the history.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "21"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('esstack/core/settings/defaults.py') }}
      - run: .ci/run
