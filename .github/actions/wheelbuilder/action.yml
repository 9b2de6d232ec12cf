name: Set up wheelbuilder
description: Install wheelbuilder from the place that source.txt names.
inputs:
  extras:
    description: Optional dependencies, such as "[s3]".
    default: ""
  restore:
    description: >-
      The pin set whose saved cache to restore; empty for none. Any job can write any entry, and an
      entry can unpack to any path. So a job that releases, or holds a credential, restores none.
    default: ""
runs:
  using: composite
  steps:
    # It has builds only for the systems that GitHub hosts. Elsewhere the runner's own Python serves.
    - id: python
      continue-on-error: true
      uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
      with:
        python-version: "3.11"
    - name: Install
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
        SET_UP: ${{ steps.python.outcome }}
      run: | # zizmor: ignore[github-env] the folder is the runner's own
        if [ "$SET_UP" = failure ]; then
          python3 -m venv "$RUNNER_TEMP/wheelbuilder-python"
          PATH=$RUNNER_TEMP/wheelbuilder-python/bin:$PATH
          echo "$RUNNER_TEMP/wheelbuilder-python/bin" >>"$GITHUB_PATH"
        fi
        source=$(tr -d '\r' <"$GITHUB_ACTION_PATH/source.txt")
        case $source in
          *://*) requirement="wheelbuilder$EXTRAS @ $source" ;;
          wheelbuilder*) requirement="wheelbuilder$EXTRAS${source#wheelbuilder}" ;;
          *) requirement="$source$EXTRAS" ;;
        esac
        python -P -m pip install "$requirement"
    - if: inputs.restore != ''
      uses: actions/cache/restore@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ runner.temp }}/wheelbuilder
        key: wheelbuilder/${{ inputs.restore }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: wheelbuilder/${{ inputs.restore }}/
