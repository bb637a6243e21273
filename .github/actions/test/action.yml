name: test
description: Run the A/B, with the store of results that earlier runs left in .work/cache
inputs:
  arguments:
    description: For `nox -s test`
    required: true
  part:
    description: What tells this job's store from those of the other jobs on its platform
    default: all
runs:
  using: composite
  steps:
    # The store checks its own records, so any older one is safe. Each holds the survey of
    # upstream's tests, with which every shard would otherwise begin.
    - id: store
      uses: actions/cache/restore@v5
      with:
        path: .work/cache
        key: store-${{ runner.os }}-${{ hashFiles('workspace.toml', 'scripts/coreml_workspace/versions.toml') }}-${{ inputs.part }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          store-${{ runner.os }}-${{ hashFiles('workspace.toml', 'scripts/coreml_workspace/versions.toml') }}-${{ inputs.part }}-
          store-${{ runner.os }}-${{ hashFiles('workspace.toml', 'scripts/coreml_workspace/versions.toml') }}-
    - env:
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        read -ra arguments <<< "$ARGUMENTS"
        nox -s test -- "${arguments[@]}"
      shell: bash
    # A red run has surveyed too.
    - if: ${{ !cancelled() }}
      uses: actions/cache/save@v5
      with:
        path: .work/cache
        key: ${{ steps.store.outputs.cache-primary-key }}
