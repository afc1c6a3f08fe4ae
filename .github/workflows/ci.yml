name: CI

on:
  push:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.ref_name != github.event.repository.default_branch }}

env:
  PYTHON_VERSION: "3.11"

jobs:
  cpu:
    name: Without a GPU
    # A branch of this repository has been checked by its push.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name != github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ env.PYTHON_VERSION }}
          cache: pip
          cache-dependency-path: .ci/constraints.txt
      - run: .ci/run

  lines:
    name: The lines that the quick tier reaches
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name != github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ env.PYTHON_VERSION }}
      - run: |
          pip install --quiet --constraint .ci/constraints.txt -e .
          gpuops validate --device cpu -n auto --coverage quick.info
          python -m tests.line_coverage.built_ins quick.info

  action:
    name: The action, on the example
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name != github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ env.PYTHON_VERSION }}
      - uses: ./
        with:
          working-directory: examples
          extras: triton
          upload-sarif: "false"

  gpu:
    name: GPU, shard ${{ matrix.shard }}
    # Without such a runner the job would wait for a day, so the repository variable GPU_RUNNER
    # turns it on, by naming the runners' label. A fork's pull request never runs on them.
    if: vars.GPU_RUNNER != '' && github.event_name != 'pull_request'
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ env.PYTHON_VERSION }}
      - name: Install
        run: |
          python -m venv --clear "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --constraint .ci/constraints.txt ".[cuda13]"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - run: gpuops doctor --device cuda
      - name: Validate
        env:
          SHARDS: ${{ strategy.job-total }}
        # With exec, a cancelled job's signal reaches gpuops, which then writes its report.
        run: >-
          exec gpuops validate --device cuda --tier full -n auto
          --shard "$SHARD/$SHARDS" --json "reports/shard-$SHARD.json"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: reports/
          overwrite: true

  gpu-tests:
    name: GPU, tests and crosscheck
    if: vars.GPU_RUNNER != '' && github.event_name != 'pull_request'
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ env.PYTHON_VERSION }}
      - name: Install
        run: |
          python -m venv --clear "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --constraint .ci/constraints.txt ".[cuda13,test]"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Test
        env:
          DEADLINE: 1800
          CROSSCHECK_LIMIT: 900
        run: exec .ci/gpu gpu-results doctor cupy instructions everyday crosscheck compute-sanitizer
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gpu-tests
          path: gpu-results/
          overwrite: true

  report:
    name: GPU, all shards
    needs: gpu
    if: ${{ !cancelled() && needs.gpu.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ env.PYTHON_VERSION }}
          cache: pip
          cache-dependency-path: .ci/constraints.txt
      - run: pip install --constraint .ci/constraints.txt .
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - name: Merge, and fail if a case failed or a shard is missing
        run: >-
          gpuops report shards/*.json
          --json merged/gpuops.json --junit merged/gpuops.xml --html merged/gpuops.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: merged/
          overwrite: true
      # A job that is run again and dies early leaves the report of its first attempt.
      - name: Fail if a shard's job failed
        if: needs.gpu.result != 'success'
        run: exit 1
