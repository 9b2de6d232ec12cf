# Build pin sets for each of their Pythons, then hand the wheels to GPU runners.
# Variables: BUILD_RUNNER, SOURCE_RUNNER, GPU_TARGETS. See docs/adopting.md in wheelbuilder.
name: Build wheels
on:
  workflow_dispatch:
    inputs:
      pins:
        description: Names of pin sets in pins/, separated by spaces; empty for all
        type: string
        default: ""
      cache:
        description: Use the saved cache
        type: boolean
        default: true
  workflow_call:
    inputs:
      pins:
        type: string
        required: true
      cache:
        type: boolean
        default: false
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      wheels: ${{ steps.matrix.outputs.wheels }}
      gpus: ${{ steps.matrix.outputs.gpus }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/wheelbuilder # zizmor: ignore[self-repository]
      - id: matrix
        env:
          PINS: ${{ inputs.pins }}
          SOURCE_RUNNER: ${{ vars.SOURCE_RUNNER }}
          GPU_TARGETS: ${{ vars.GPU_TARGETS }}
        run: |
          read -ra names <<<"$PINS"
          if [ -z "${names[*]}" ]; then mapfile -t names < <(basename -s .toml pins/*.toml); fi
          sets=()
          for name in "${names[@]}"; do
            route=$(wheelbuilder matrix --pins "pins/$name.toml" --json | jq -r '.include[0].route')
            if [ "$route" = source ] && [ -z "$SOURCE_RUNNER" ]; then
              echo "::warning::$name is left out: it compiles Triton. Set SOURCE_RUNNER to a runner with 8 cores, 32 GB of memory and 60 GB of disk."
            else
              sets+=("--pins=pins/$name.toml")
            fi
          done
          if [ -z "${sets[*]}" ]; then echo "::error::No pin set is left to build."; exit 1; fi

          # One job of each pin set saves the cache: an entry for each Python would not fit.
          savers='.include |= [group_by(.name)[] | .[0].saves = true | .[]]'
          wheels=$(wheelbuilder matrix --json "${sets[@]}" | jq -c "$savers")
          # A job for a target with no runner would wait for a day.
          with_runners='.include |= map(select(.target | IN(env.GPU_TARGETS | splits("[ ,]+")))) | select(.include != [])'
          gpus=$(wheelbuilder matrix --gpu --json "${sets[@]}" | jq -c "$with_runners")
          printf 'wheels=%s\ngpus=%s\n' "$wheels" "$gpus" >>"$GITHUB_OUTPUT"

  build:
    needs: plan
    name: ${{ matrix.name }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.route == 'source' && vars.SOURCE_RUNNER || vars.BUILD_RUNNER || 'ubuntu-24.04' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.wheels) }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/wheelbuilder # zizmor: ignore[self-repository]
        with:
          restore: ${{ inputs.cache && matrix.name || '' }}
      - env:
          PINS: ${{ matrix.pins }}
          PYTHON: ${{ matrix.python }}
          # Not the home folder, where a runner that is used again keeps what other jobs wrote.
          WHEELBUILDER_CACHE: ${{ runner.temp }}/wheelbuilder
        run: .github/retry wheelbuilder build --pins "$PINS" --python "$PYTHON"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: dist-${{ matrix.name }}-${{ matrix.python }}
          path: dist/
      - if: failure()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: logs-${{ matrix.name }}-${{ matrix.python }}
          path: ${{ runner.temp }}/wheelbuilder/logs/
      - if: ${{ !cancelled() && inputs.cache && matrix.saves }}
        uses: ./.github/actions/wheelbuilder-save # zizmor: ignore[self-repository]
        with:
          name: ${{ matrix.name }}

  gpu:
    needs: [plan, build]
    if: needs.plan.outputs.gpus != ''
    name: ${{ matrix.name }}, Python ${{ matrix.python }}, ${{ matrix.target }}
    runs-on: [self-hosted, "${{ matrix.target }}"]
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.gpus) }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/wheelbuilder # zizmor: ignore[self-repository]
        with:
          extras: "[gpu]"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist-${{ matrix.name }}-${{ matrix.python }}
          path: dist/
      - env:
          PINS: ${{ matrix.pins }}
          TARGET: ${{ matrix.target }}
          WHEELBUILDER_CACHE: ${{ runner.temp }}/wheelbuilder
        run: .github/retry wheelbuilder smoke dist/*.whl --gpu --pins "$PINS" --target "$TARGET"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: dist-${{ matrix.name }}-${{ matrix.python }}-${{ matrix.target }}
          path: dist/*.gpu*.json
