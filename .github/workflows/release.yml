# Build and test a pin set, publish it to `test`, and promote the same bytes on approval.
# Repository variables: INDEX (s3://BUCKET/PREFIX), AWS_REGION, and AWS_ROLE, a role that trusts
# this repository's OIDC tokens. Give the `release` environment required reviewers.
name: Release
on:
  workflow_dispatch:
    inputs:
      pins:
        description: The pin set
        type: string
        default: torch-2.9
      waive-gpu:
        description: Why to publish without GPU results; empty to require them
        type: string
        default: ""
permissions:
  contents: read
concurrency: release
jobs:
  build:
    uses: ./.github/workflows/build.yml
    with:
      pins: ${{ inputs.pins }}

  publish:
    needs: build
    runs-on: ubuntu-24.04
    environment: test
    permissions:
      contents: read
      id-token: write
    outputs:
      rocm: ${{ steps.publish.outputs.rocm }}
      files: ${{ steps.publish.outputs.files }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          extras: "[s3]"
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist/
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - id: publish
        env:
          INDEX: ${{ vars.INDEX }}
          PINS: ${{ inputs.pins }}
          REASON: ${{ inputs.waive-gpu }}
        shell: bash
        run: |
          rocm=rocm$(wheelbuilder pins show --pins "$PINS" --json | jq -r .rocm.version | cut -d. -f1,2)
          options=(--to "$INDEX" --channel "test/$rocm" --pins "$PINS")
          if [ -n "$REASON" ]; then options+=(--waive=gpu "--reason=$REASON"); fi
          .github/retry wheelbuilder publish dist/*.whl "${options[@]}"
          printf 'rocm=%s\nfiles=%s\n' "$rocm" "$(cd dist && echo ./*.whl | sed 's|\./||g')" >>"$GITHUB_OUTPUT"

  promote:
    needs: publish
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          extras: "[s3]"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - env:
          INDEX: ${{ vars.INDEX }}
          ROCM: ${{ needs.publish.outputs.rocm }}
          FILES: ${{ needs.publish.outputs.files }}
        run: |
          read -ra files <<<"$FILES"
          .github/retry wheelbuilder index promote "$INDEX" --from "test/$ROCM" --to "stable/$ROCM" "${files[@]}"
          .github/retry wheelbuilder index verify "$INDEX" --channel "stable/$ROCM"
