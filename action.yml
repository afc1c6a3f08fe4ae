name: gpuops
description: Check CUDA, Triton and CuPy kernels with no GPU, and show the findings on their lines.

inputs:
  command:
    description: >-
      What follows `gpuops`: check, validate or run, with their arguments. Quotes group words as in
      a shell, and nothing is expanded.
    default: check -n auto
  working-directory:
    description: The folder to run it in.
    default: .
  extras:
    description: Extras of gpuops to install, parted by commas, such as triton or cuda13.
    default: ""
  category:
    description: Names this use in code scanning and in the cache. Give each use and shard its own.
    default: gpuops
  upload-sarif:
    description: Whether to upload the findings, which takes the permission security-events.
    default: "true"

outputs:
  sarif:
    description: The SARIF file. Empty if the command was refused before it wrote one.
    value: ${{ steps.findings.outputs.sarif }}

runs:
  using: composite
  steps:
    # Into the job's own Python, which has the packages that launchers and references import.
    - name: Install gpuops
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: python -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"

    - name: Name the cache and the findings
      id: names
      shell: bash
      env:
        CATEGORY: ${{ inputs.category }}
      run: |
        digest=$(sha256sum <<< "$CATEGORY")
        {
          echo "key=gpuops-$RUNNER_OS-$RUNNER_ARCH-${digest:0:16}-"
          echo "cache=$RUNNER_TEMP/gpuops-${digest:0:16}"
          echo "sarif=$(mktemp -d -p "$RUNNER_TEMP")/gpuops.sarif"
        } >> "$GITHUB_OUTPUT"

    # Compiled code is stored under a digest of its source, so the latest cache is always safe.
    - name: Restore compiled kernels
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.names.outputs.cache }}
        key: ${{ steps.names.outputs.key }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.names.outputs.key }}

    - name: Run gpuops
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        COMMAND: ${{ inputs.command }}
        SARIF: ${{ steps.names.outputs.sarif }}
        GPUOPS_CACHE_DIR: ${{ steps.names.outputs.cache }}/gpuops
        TRITON_CACHE_DIR: ${{ steps.names.outputs.cache }}/triton
      # With exec, a cancelled job's signal reaches gpuops, which then writes its reports.
      run: |
        exec python -I - <<'PYTHON'
        import os, shlex, sys

        try:
            command, *arguments = shlex.split(os.environ["COMMAND"])
        except ValueError:
            sys.exit("error: the input `command` is empty, or has a quote that is not closed")
        os.execvp("gpuops", ["gpuops", command, "--sarif", os.environ["SARIF"], *arguments])
        PYTHON

    - name: Look for the findings
      id: findings
      if: ${{ !cancelled() }}
      shell: bash
      env:
        SARIF: ${{ steps.names.outputs.sarif }}
      run: if [ -s "$SARIF" ]; then echo "sarif=$SARIF" >> "$GITHUB_OUTPUT"; fi

    - name: Upload the findings
      if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.findings.outputs.sarif != '' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.findings.outputs.sarif }}
        category: ${{ inputs.category }}

    # actions/cache itself saves nothing after a failure, which is when the next run needs it.
    - name: Save compiled kernels
      if: ${{ !cancelled() && steps.names.outcome == 'success' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.names.outputs.cache }}
        key: ${{ steps.names.outputs.key }}${{ github.run_id }}-${{ github.run_attempt }}
