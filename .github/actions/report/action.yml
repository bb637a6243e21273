name: report
description: Show the A/B in the job's summary, and keep its files
inputs:
  name:
    description: The artifact's name
    required: true
runs:
  using: composite
  steps:
    - run: cat .work/report/report.md >> "$GITHUB_STEP_SUMMARY"
      shell: bash
    - uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.name }}
        path: .work/report
        include-hidden-files: true
