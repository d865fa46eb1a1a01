name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - if: matrix.system == 'ubuntu-latest'
        run: .ci/run
      - if: matrix.system != 'ubuntu-latest'
        shell: bash
        run: python tools/install.py test && .venv/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}/pytest -n 2
