# In another repository, write OWNER/qeval@VERSION in place of ./
name: Quantization gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: ./
        with:
          baseline: bench/baseline.json
          margins: examples/gate/margins.toml
          report: report
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: report
