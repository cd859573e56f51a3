# In another repository, build or download qeval first.
quantization-gate:
  image: golang:1.26
  script:
    # Not go run, which turns every exit status into 1.
    - go build -o qeval ./cmd/qeval
    - ./qeval gate bench/baseline.json --margins examples/gate/margins.toml --junit gate.xml --out report
  # Too little data to tell is a warning.
  allow_failure:
    exit_codes: 3
  artifacts:
    when: always
    paths: [report]
    reports:
      junit: gate.xml
