name: setup
description: Install Python and nox
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        cache: pip
    - run: python -m pip install nox
      shell: bash
