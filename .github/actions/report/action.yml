name: report
description: Show the A/B in the job's summary, and keep its files
inputs:
  name:
    description: The artifact's name
    required: true
runs:
  using: composite
  steps:
    - run: |
        if [ -f .work/report/report.md ]; then
          cat .work/report/report.md
        else
          echo "The run ended before it had a report: see this job's log, and the artifacts logs-*."
        fi >> "$GITHUB_STEP_SUMMARY"
      shell: bash
    - uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.name }}
        path: .work/report
        include-hidden-files: true
