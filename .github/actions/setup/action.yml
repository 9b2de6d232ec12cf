name: Set up wheelbuilder
description: Install wheelbuilder from the checkout, and restore its cache.
inputs:
  extras:
    description: Optional dependencies, such as "[s3]".
    default: ""
  cache:
    description: A name for the cache to share; empty for none.
    default: ""
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: python -m pip install --editable ".$EXTRAS"
    # Toolchains are left out: they unpack from the downloads faster than they would restore.
    - if: inputs.cache != ''
      uses: actions/cache@v4
      with:
        path: |
          ~/.cache/wheelbuilder/downloads
          ~/.cache/wheelbuilder/runtime
          ~/.cache/wheelbuilder/ccache
          ~/.cache/wheelbuilder/git
        key: wheelbuilder-${{ inputs.cache }}-${{ hashFiles('pins/*', 'wheelbuilder/**/*.py') }}
        restore-keys: wheelbuilder-${{ inputs.cache }}-
