name: Kernels

on: [push, pull_request]

permissions:
  contents: read
  security-events: write

jobs:
  kernels:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: OWNER/gpuops@main
        with:
          extras: triton
      - uses: OWNER/gpuops@main
        if: ${{ !cancelled() }}
        with:
          command: run -m pytest tests
          category: tests
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: reports/
