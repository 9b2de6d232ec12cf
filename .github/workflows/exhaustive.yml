# The tests that take too long for every push. Like ci.yml, this is not one that `init` copies.
name: Exhaustive tests
on:
  schedule:
    - cron: "41 2 * * 0"
  workflow_dispatch:
permissions:
  contents: read
concurrency: exhaustive
jobs:
  exhaustive:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - run: sudo bash .ci/run exhaustive
