name: lite
description: Put lite on PATH and in KUBEBUILDER_ASSETS, and optionally run a script against a throwaway Kubernetes cluster.

inputs:
  run:
    description: A bash script to run under `lite run`. Without one, the action only installs lite.
    default: ""
  flags:
    description: Flags of `lite run`, separated by spaces or lines.
    default: ""
  artifact:
    description: The name of the artifact that explains a failure. It must be unique in the workflow's run. Empty uploads none.
    default: lite-${{ github.job }}-${{ strategy.job-index }}

runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find go.mod go.sum Makefile cmd manifests packaging pkg -type f | LC_ALL=C sort | xargs shasum -a 256 | shasum -a 256)
        echo "hash=${hash%% *}" >>"$GITHUB_OUTPUT"
    # Building lite takes minutes, so the binary is kept, and saved before a test can fail.
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/lite-bin
        key: lite-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.hash }}
    - if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      env:
        GOTOOLCHAIN: auto
        GOWORK: "off"
      run: |
        command -v go >/dev/null || { echo '::error::Building lite needs Go: run actions/setup-go first.'; exit 1; }
        make -C "$GITHUB_ACTION_PATH" build
        mkdir -p "$RUNNER_TEMP/lite-bin" && cp "$GITHUB_ACTION_PATH/bin/lite" "$RUNNER_TEMP/lite-bin/"
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/lite-bin
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - shell: bash
      run: |
        assets=$("$RUNNER_TEMP/lite-bin/lite" envtest)
        echo "KUBEBUILDER_ASSETS=$assets" >>"$GITHUB_ENV"
        echo "$RUNNER_TEMP/lite-bin" >>"$GITHUB_PATH"
    - id: run
      if: inputs.run != ''
      shell: bash
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_FLAGS: ${{ inputs.flags }}
      run: |
        artifacts=$(mktemp -d "$RUNNER_TEMP/lite-artifacts.XXXXXX")
        echo "artifacts=$artifacts" >>"$GITHUB_OUTPUT"
        set -f
        # shellcheck disable=SC2086
        lite run --artifacts-dir "$artifacts" $INPUT_FLAGS -- bash -eo pipefail -c "$INPUT_RUN"
    - if: failure() && steps.run.outputs.artifacts != '' && inputs.artifact != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.run.outputs.artifacts }}
        if-no-files-found: ignore
