# Bump each pin set, build and test the result, and keep its pull request up to date.
# Upstream's code runs only in the job that cannot write.
name: Bump pins
on:
  schedule:
    - cron: "23 4 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: bump
jobs:
  try:
    runs-on: ${{ vars.BUILD_RUNNER || 'ubuntu-24.04' }}
    strategy:
      fail-fast: false
      matrix:
        pins: [torch-2.9, torch-2.14, rocm-3.6]
    env:
      PINS: ${{ matrix.pins }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          cache: ${{ matrix.pins }}
      - id: bump
        run: |
          mkdir results
          cp "pins/$PINS.toml" pins/before.toml
          .github/retry wheelbuilder pins bump --pins "$PINS" --json >bump.json
          jq -r .new.commit bump.json >results/commit
          echo "changed=$(jq .changed bump.json)" >>"$GITHUB_OUTPUT"
      - name: Build and smoke
        if: steps.bump.outputs.changed == 'true'
        run: |
          code=0
          .github/retry wheelbuilder build --pins "$PINS" --json >build.json || code=$?
          for kind in audit load smoke; do
            jq -e ".wheels[0].reports.$kind" build.json >"results/$kind.json" || rm "results/$kind.json"
          done
          exit "$code"
      - name: Compare with the wheel before
        if: steps.bump.outputs.changed == 'true'
        run: |
          .github/retry wheelbuilder pins lock --pins pins/before.toml
          .github/retry wheelbuilder build --pins pins/before.toml --no-smoke --out before
          code=0
          .github/retry wheelbuilder diff before/*.whl dist/*.whl --pins "$PINS" --json >diff.json || code=$?
          if jq -e .changes diff.json >/dev/null; then mv diff.json results/; fi
          exit "$code"
      - if: ${{ !cancelled() && steps.bump.outcome == 'success' }}
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ matrix.pins }}
          path: results/

  propose:
    needs: try
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      pull-requests: write
    strategy:
      fail-fast: false
      matrix:
        pins: [torch-2.9, torch-2.14, rocm-3.6]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@v4
        with:
          name: results-${{ matrix.pins }}
          path: results/
      - env:
          PINS: ${{ matrix.pins }}
          GITHUB_TOKEN: ${{ github.token }}
        run: |
          shopt -s nullglob
          reports=(results/*.json)
          commit=$(cat results/commit)
          .github/retry wheelbuilder pins bump --pr --pins "$PINS" --to "$commit" "${reports[@]/#/--report=}"
