.PHONY: build test lint generate check-generated test-portable test-arm test-avx2 test-race test-hub test-peer gate bench dist \
	test-install check-vulnerabilities

build:
	go build -o qeval ./cmd/qeval

# Needs Go alone, and no network beyond Go's modules.
test:
	go test ./...
	cd examples/hadamard && go test ./...

# Needs golangci-lint, actionlint, ruff and mypy.
lint:
	go vet -tags hub,peer,study ./...
	golangci-lint run --build-tags hub,peer,study
	cd examples/hadamard && go vet ./... && golangci-lint run
	actionlint .github/workflows/*.yml examples/sharding/matrix.yml examples/gate/github.yml
	ruff check .
	ruff format --check .
	mypy --strict --ignore-missing-imports $$(git ls-files '*.py')

generate:
	go generate ./kernels/...

check-generated:
	@fresh=$$(mktemp -d) && cp kernels/internal/asm/asm.go kernels/internal/asm/simd*.go $$fresh && \
		go run ./kernels/internal/gen $$fresh && diff -r $$fresh kernels/internal/asm && rm -r $$fresh

test-portable:
	go test -tags purego ./kernels/... ./codecs/... ./internal/transformer
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows GOARCH=amd64 go build ./...

# Needs qemu-user. The first CPU has the dot-product instructions, and the second has not.
test-arm:
	GOARCH=arm64 go vet ./kernels/...
	for cpu in max cortex-a72; do \
		GOARCH=arm64 go test -short -exec "qemu-aarch64 -cpu $$cpu" ./kernels/... ./codecs/... ./internal/transformer && \
		GOARCH=arm64 go run -exec "qemu-aarch64 -cpu $$cpu" ./cmd/qeval sweep --no-cache \
			--formats q4_k --context 32 --chunks 2 --calibration-chunks 1 || exit 1; \
	done

# Needs qemu-user. A CPU with AVX-512 would not notice one of its instructions in the AVX2 code.
test-avx2:
	GOARCH=amd64 go test -short -exec "qemu-x86_64 -cpu max,-avx512f" ./kernels/...

test-race:
	go test -race -short ./runners ./internal/transformer ./internal/hub ./internal/cache

# Downloads GPT-2 and SmolLM2. With QEVAL_WIKITEXT set to a folder of wiki.*.raw, it checks more.
test-hub:
	go test -tags hub -timeout 30m $$(git grep -l '^//go:build hub' -- '*_test.go' | xargs -n1 dirname | sort -u | sed 's|^|./|')

# Needs llama.cpp's programs in the folder QEVAL_LLAMA_CPP, and pdflatex and chromium.
test-peer:
	go test -tags peer -timeout 30m $$(git grep -l '^//go:build peer' -- '*_test.go' | xargs -n1 dirname | sort -u | sed 's|^|./|')

# Fails if a codec has become worse. After a deliberate change: make gate GATE=--update
gate:
	go run ./cmd/qeval gate bench/baseline.json --no-cache $(GATE)

# make bench WIKITEXT=folder LLAMA_CPP=folder IK_LLAMA_CPP=folder; see docs/performance.md.
bench: build
	go run ./bench/sweep -qeval ./qeval -wikitext '$(WIKITEXT)' -llama '$(LLAMA_CPP)' -ik '$(IK_LLAMA_CPP)' $(BENCH)

PLATFORMS = linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64

dist:
	.ci/dist $(PLATFORMS)

# Needs Linux on amd64, with user namespaces, qemu-user, file and unzip.
test-install: dist
	.ci/check-install

# Needs curl. It says so, and passes, where Go's database cannot be reached.
check-vulnerabilities:
	.ci/check-vulnerabilities
