# A GitHub workflow that shares a sweep out over four jobs, in a checkout of qeval.
name: Sweep
on: workflow_dispatch
permissions:
  contents: read
jobs:
  sweep:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: >
          go run ./cmd/qeval sweep hf:openai-community/gpt2 --formats presets
          --shard ${{ matrix.shard }}/${{ strategy.job-total }} --json > part-${{ matrix.shard }}.json
      - uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.shard }}
          path: part-*.json
  report:
    needs: sweep
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/download-artifact@v4
        with:
          pattern: part-*
          merge-multiple: true
      - run: go run ./cmd/qeval report part-*.json --out report
      - uses: actions/upload-artifact@v4
        with:
          name: report
          path: report
