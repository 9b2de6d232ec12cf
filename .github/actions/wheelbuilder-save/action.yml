name: Save wheelbuilder's cache
description: Cut the cache to one pin set's share of GitHub's 10 GB, and save it. Use it as a job's last step.
inputs:
  name:
    description: The pin set.
    required: true
runs:
  using: composite
  steps:
    - name: Keep what is slow to get again
      shell: bash
      env:
        WHEELBUILDER_CACHE: ${{ runner.temp }}/wheelbuilder
      run: |
        shopt -s nullglob
        sets=(pins/*.toml)
        # Toolchains and LLVM are left out: they unpack from the downloads faster than they restore.
        # wheelbuilder knows its folder by CACHEDIR.TAG, and each item's age from `used`.
        whole=$RUNNER_TEMP/wheelbuilder-whole
        mkdir -p "$WHEELBUILDER_CACHE"
        mv "$WHEELBUILDER_CACHE" "$whole"
        mkdir -p "$WHEELBUILDER_CACHE"
        for kept in "$whole"/wb-store/{CACHEDIR.TAG,downloads,ccache,git,runtime,stamps/runtime-,used}*; do
          place=$WHEELBUILDER_CACHE/${kept#"$whole"/}
          mkdir -p "${place%/*}"
          mv "$kept" "$place"
        done
        wheelbuilder cache prune --max-size "$((8000 / ${#sets[@]}))MB"
    # An entry never changes, so each run saves a new one. GitHub evicts the least recently used.
    - uses: actions/cache/save@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ runner.temp }}/wheelbuilder
        key: wheelbuilder/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
