name: qeval gate
description: Fail a job if quantization quality, size or speed is worse than a baseline.
inputs:
  baseline:
    description: The results file to compare with.
    required: true
  current:
    description: The results to judge. Without them, the baseline's configuration is run again.
    default: ""
  margins:
    description: A TOML file of margins and limits.
    default: ""
  junit:
    description: Where to write JUnit XML.
    default: ""
  report:
    description: A folder for the current results and their report.
    default: ""
  allow-inconclusive:
    description: Whether the job passes when there is too little data to tell.
    default: "false"
outputs:
  verdict:
    description: pass, fail or inconclusive.
    value: ${{ steps.gate.outputs.verdict }}
runs:
  using: composite
  steps:
    - uses: actions/setup-go@v5
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false
    - id: gate
      shell: bash
      # Inputs reach the script as variables, so that none is read as shell code.
      env:
        BASELINE: ${{ inputs.baseline }}
        CURRENT: ${{ inputs.current }}
        MARGINS: ${{ inputs.margins }}
        JUNIT: ${{ inputs.junit }}
        REPORT: ${{ inputs.report }}
        ALLOW_INCONCLUSIVE: ${{ inputs.allow-inconclusive }}
      run: |
        go build -C "$GITHUB_ACTION_PATH" -o "$RUNNER_TEMP/qeval-bin/" ./cmd/qeval
        status=0
        "$RUNNER_TEMP/qeval-bin/qeval" gate ${MARGINS:+--margins "$MARGINS"} ${JUNIT:+--junit "$JUNIT"} \
          ${REPORT:+--out "$REPORT"} -- "$BASELINE" ${CURRENT:+"$CURRENT"} || status=$?
        case $status in
          0) echo verdict=pass ;;
          1) echo verdict=fail ;;
          3) echo verdict=inconclusive ;;
        esac >> "$GITHUB_OUTPUT"
        if [ $status = 3 ] && [ "$ALLOW_INCONCLUSIVE" = true ]; then status=0; fi
        exit $status
