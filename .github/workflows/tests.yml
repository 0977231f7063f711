name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  ORT_DISABLE_TELEMETRY: "1"
  HF_HUB_DISABLE_TELEMETRY: "1"

jobs:
  latest:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: python -m pip install -e .
      - name: Train, with no extras
        run: shoal train
      - run: python -m pip install torch --index-url https://download.pytorch.org/whl/cpu
      - run: python -m pip install -e ".[dev,pretrained]"
      - run: python -m pytest -n logical

  lowest:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: python -m pip install uv && uv venv
      - run: >-
          uv pip install --resolution lowest-direct --torch-backend cpu
          -r pyproject.toml --extra cluster --extra pretrained
      - name: Add the test tools, and keep those versions
        run: uv pip install -e ".[dev]"
      - run: .venv/bin/python -m pytest -n logical

  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: make lint
