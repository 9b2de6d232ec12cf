# Build every pin set for every Python, then hand the wheels to GPU runners.
# Repository variables: BUILD_RUNNER, for a larger machine than GitHub's own; and GPU_RUNNERS=true
# once there are self-hosted runners labelled with their target, such as gfx942.
name: Build
on:
  workflow_dispatch:
    inputs:
      pins:
        description: Pin sets, separated by spaces
        type: string
        default: torch-2.9 torch-2.14
  workflow_call:
    inputs:
      pins:
        type: string
        required: true
permissions:
  contents: read
jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      wheels: ${{ steps.matrix.outputs.wheels }}
      gpus: ${{ steps.matrix.outputs.gpus }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: matrix
        env:
          PINS: ${{ inputs.pins }}
        shell: bash
        run: |
          read -ra names <<<"$PINS"
          wheels=$(wheelbuilder matrix "${names[@]/#/--pins=}" --json | jq -c .)
          gpus=$(wheelbuilder matrix "${names[@]/#/--pins=}" --gpu --json | jq -c .)
          printf 'wheels=%s\ngpus=%s\n' "$wheels" "$gpus" >>"$GITHUB_OUTPUT"

  build:
    needs: plan
    name: ${{ matrix.name }}, Python ${{ matrix.python }}
    runs-on: ${{ vars.BUILD_RUNNER || 'ubuntu-24.04' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.wheels) }}
    env:
      PINS: ${{ matrix.pins }}
      PYTHON: ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          cache: ${{ matrix.name }}
      - run: .github/retry wheelbuilder build --pins "$PINS" --python "$PYTHON"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.name }}-${{ matrix.python }}
          path: dist/
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: logs-${{ matrix.name }}-${{ matrix.python }}
          path: ~/.cache/wheelbuilder/logs/
          include-hidden-files: true

  gpu:
    needs: [plan, build]
    if: vars.GPU_RUNNERS == 'true'
    name: ${{ matrix.name }}, Python ${{ matrix.python }}, ${{ matrix.target }}
    runs-on: [self-hosted, "${{ matrix.target }}"]
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.gpus) }}
    env:
      PINS: ${{ matrix.pins }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          extras: "[gpu]"
      - uses: actions/download-artifact@v4
        with:
          name: dist-${{ matrix.name }}-${{ matrix.python }}
          path: dist/
      - run: .github/retry wheelbuilder smoke dist/*.whl --gpu --pins "$PINS" --target "$TARGET"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.name }}-${{ matrix.python }}-${{ matrix.target }}
          path: dist/*.gpu*.json
