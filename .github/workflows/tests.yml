name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.11", "3.12"]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Some tests run the commits of released formats.
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # .ci/run uses micromamba to install an RTSP server and actionlint.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
