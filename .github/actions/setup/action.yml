name: setup
description: Install Python and nox
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        cache: pip
        cache-dependency-path: |
          scripts/coreml_workspace/versions.toml
          workspace.toml
    - run: python -m pip install nox
      shell: bash
