name: logs
description: Keep what explains a job that failed or was stopped
inputs:
  name:
    description: What tells this job from the others
    required: true
runs:
  using: composite
  steps:
    # A crash inside Core ML leaves a report of the system's, and nothing in a worker's log.
    - if: ${{ always() && runner.os == 'macOS' }}
      run: |
        mkdir -p .work/report
        cp -R ~/Library/Logs/DiagnosticReports .work/report/crashes || true
      shell: bash
    - if: ${{ always() }}
      uses: actions/upload-artifact@v6
      with:
        name: logs-${{ inputs.name }}
        path: |
          .work/*.log
          .work/report
        include-hidden-files: true
        if-no-files-found: ignore
        overwrite: true
