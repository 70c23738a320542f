# `make help` lists the targets: each has a `##` comment.

CARGO_TARGET_DIR ?= target
MODULE := $(abspath $(CARGO_TARGET_DIR))/release/libredis_rl.$(if $(filter Darwin,$(shell uname)),dylib,so)
RL_SERVER ?= redis-server
PORT ?= 6380

.PHONY: build
build: need-compiler ## Build the module
	cargo build --release -p redis-rl

.PHONY: run
run: need-server build ## Start a server with the module on loopback (PORT=6380); it saves nothing
	@printf '\nIn another terminal, try this a few times. Ctrl-C stops the server.\n\n'
	@printf '    redis-cli -p $(PORT) RL.TOKEN user:42 2 1m\n\n'
	@$(RL_SERVER) --bind 127.0.0.1 --port $(PORT) --save '' --dir '$(dir $(MODULE))' --loadmodule '$(MODULE)'

.PHONY: test
test: need-server build ## Run the tests of the whole workspace, against real servers (RL_SERVER=redis-server)
	RL_MODULE='$(MODULE)' cargo test --workspace --no-fail-fast

# The tests that step a server's clock need libfaketime.
test: need-faketime

MATRIX ?= redis-server=7.2 redis-server=7.4 redis-server=8.8 valkey-server=9.1
SERVER_TESTS = RL_MODULE='$(MODULE)' cargo test -p redis-rl --no-fail-fast

.PHONY: test-matrix
test-matrix: need-faketime need-openssl build ## Run the module's and the client's tests on the other supported servers (installed into RL_TOOLS=target/tools)
	@set -e; for package in $(MATRIX); do \
		bin=$$(scripts/need-conda $$package); \
		echo "Testing on $$package"; \
		RL_SERVER="$$bin/redis-server" $(SERVER_TESTS) --quiet -- --test-threads=4; \
		RL_SERVER="$$bin/redis-server" RL_MODULE='$(MODULE)' cargo test -p redis-rl-client --features tls --test client --quiet -- --test-threads=4; \
	done
	@bin=$$(scripts/need-conda redis-server=6.2) && \
		RL_SERVER="$$bin/redis-server" $(SERVER_TESTS) --test production -- --ignored old_server::

.PHONY: test-crash
test-crash: need-server build ## Kill a server 100 times and fail over 20 times under load, and print what was lost
	RL_KILLS=100 RL_FAILOVERS=20 $(SERVER_TESTS) --test production -- --nocapture durability:: sentinel::

VALGRIND_LOGS := $(abspath $(CARGO_TARGET_DIR))/valgrind

# Only a server that exits cleanly is searched for leaks: see tests/production/leaks.rs.
.PHONY: test-valgrind
test-valgrind: need-server need-faketime build ## Run the module's tests with each server under valgrind (ARGS=leaks:: for one file)
	@scripts/need-debian valgrind:valgrind
	@{ $(RL_SERVER) --version; ldd "$$(command -v $(RL_SERVER))"; } | grep -q 'malloc=libc\|libjemalloc' || \
		{ echo "valgrind cannot watch this server's built-in allocator: use Debian's, or build one with MALLOC=libc" >&2; exit 1; }
	@rm -rf '$(VALGRIND_LOGS)' && mkdir -p '$(VALGRIND_LOGS)'
	RL_VALGRIND_LOGS='$(VALGRIND_LOGS)' RL_VALGRIND_SERVER='$(RL_SERVER)' RL_SERVER='$(abspath scripts/valgrind-server)' \
		$(SERVER_TESTS) $(ARGS); status=$$?; scripts/valgrind-report '$(VALGRIND_LOGS)' && exit $$status

FUZZ_SECONDS ?= 120
FUZZ_TOOL := $(abspath $(CARGO_TARGET_DIR))/tools/cargo-fuzz

# The core has no unsafe code for a sanitizer to watch, so the stable toolchain will do.
.PHONY: fuzz
fuzz: need-fuzz-compiler ## Fuzz the argument parser and the stored encoding with libFuzzer (FUZZ_SECONDS=120 each)
	@command -v cargo-fuzz >/dev/null || cargo install --quiet --locked --root '$(FUZZ_TOOL)' cargo-fuzz
	cargo run --quiet -p redis-rl-fuzzing -- fuzz/corpus
	@set -e; for target in arguments encoding; do \
		PATH="$$PATH:$(FUZZ_TOOL)/bin" cargo fuzz run --sanitizer none --debug-assertions $$target -- \
			-dict=tests/fuzzing/words.dict -max_total_time=$(FUZZ_SECONDS) -timeout=10 -rss_limit_mb=512; \
	done

lint: lint-fuzz

.PHONY: lint-fuzz
lint-fuzz: need-fuzz-compiler
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir '$(CARGO_TARGET_DIR)' -- -D warnings

.PHONY: need-fuzz-compiler
need-fuzz-compiler: need-compiler
	@scripts/need-debian g++:c++

.PHONY: need-faketime
need-faketime:
	@scripts/need-debian libfaketime

.PHONY: lint
lint: need-compiler ## Check formatting, and run clippy with warnings as errors
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features -- -D warnings

.PHONY: demo
demo: need-server build ## Show the four algorithms on the same traffic, and draw docs/algorithms.svg
	@RL_MODULE='$(MODULE)' cargo run --quiet --example demo -- docs/algorithms.svg

BENCH = RL_MODULE='$(MODULE)' RL_SERVER='$(RL_SERVER)' cargo run --quiet -p redis-rl-bench --

# That section traces instructions to source files.
ifneq ($(filter counting,$(ARGS)),)
export CARGO_PROFILE_RELEASE_DEBUG = line-tables-only
endif

.PHONY: bench
bench: need-bench build ## Measure speed and memory, in about seven minutes (ARGS=--help for the options)
	@$(BENCH) $(ARGS)

.PHONY: bench-instructions
bench-instructions: need-bench build ## Count instructions per decision, and fail if a count has grown by a tenth
	@$(BENCH) instructions --check $(ARGS)

.PHONY: need-bench
need-bench: need-server
	@scripts/need-debian redis-tools:redis-benchmark valgrind:valgrind

GATE := $(abspath $(CARGO_TARGET_DIR))/release/rl-gate
PREFIX ?= /usr/local

.PHONY: build-gate
build-gate: need-compiler ## Build rl-gate
	cargo build --release -p rl-gate

# Under sudo there is seldom a Rust on the PATH, so what the user has built is taken as it is.
PREBUILT = $(and $(SUDO_USER),$(wildcard $(MODULE)),$(wildcard $(GATE)))

# A server refuses a module that is not executable.
.PHONY: install
install: $(if $(PREBUILT),,build build-gate) ## Install the module and rl-gate (PREFIX=/usr/local, DESTDIR=); before sudo: make build build-gate
	mkdir -p '$(DESTDIR)$(PREFIX)/lib/redis/modules' '$(DESTDIR)$(PREFIX)/bin'
	install -m 755 '$(MODULE)' '$(DESTDIR)$(PREFIX)/lib/redis/modules/'
	install -m 755 '$(GATE)' '$(DESTDIR)$(PREFIX)/bin/'
	@printf '\nAdd this line to redis.conf:\n\n    loadmodule %s\n\n' '$(PREFIX)/lib/redis/modules/$(notdir $(MODULE))'

PACKAGES := $(abspath $(CARGO_TARGET_DIR))/packages
TARBALL = redis-rl-$(lastword $(shell '$(GATE)' --version))-$(shell uname -sm | tr 'A-Z ' a-z-)

.PHONY: package
package: build build-gate ## Build a .deb and a tarball in target/packages
	@scripts/need-debian dpkg-dev:dpkg-shlibdeps
	rm -rf '$(PACKAGES)'
	$(MAKE) --silent install DESTDIR='$(PACKAGES)' PREFIX='/$(TARBALL)' >/dev/null
	cp -R *.md LICENSE docs examples '$(PACKAGES)/$(TARBALL)'
	cd '$(PACKAGES)' && tar --owner=0 --group=0 --exclude=node_modules -czf '$(TARBALL).tar.gz' '$(TARBALL)' && rm -r '$(TARBALL)'
	bin=$$(scripts/need-crate cargo-deb@3.8.0) && "$$bin/cargo-deb" -p rl-gate --no-build --output '$(PACKAGES)/'
	@ls '$(PACKAGES)'/*

.PHONY: test-install
test-install: need-server need-compiler ## Install and package the last commit in every way, delete its checkout, and run the results
	@scripts/need-debian curl:curl git:git
	RL_SERVER='$(RL_SERVER)' scripts/test-install

EXAMPLE_TOOLS := $(abspath $(CARGO_TARGET_DIR))/tools/examples

.PHONY: test-examples
test-examples: need-server need-nginx build ## Run each of examples/ in its real program: nginx, its Lua module, Traefik, Python and Node
	@scripts/need-debian libnginx-mod-http-lua lua-nginx-redis python3-venv npm:npm
	python3 -m venv '$(EXAMPLE_TOOLS)/python'
	'$(EXAMPLE_TOOLS)/python/bin/pip' install --quiet -r examples/python/requirements.txt
	cp examples/node/package.json '$(EXAMPLE_TOOLS)'
	cd '$(EXAMPLE_TOOLS)' && npm install --no-package-lock --no-audit --no-fund --ignore-scripts
	traefik=$$(scripts/need-conda traefik) && \
		PATH="$(EXAMPLE_TOOLS)/python/bin:$$traefik:$$PATH" NODE_PATH='$(EXAMPLE_TOOLS)/node_modules' \
		RL_MODULE='$(MODULE)' cargo test -p rl-gate --test gate examples:: -- --ignored

# The gate's TLS test makes a certificate.
test: need-openssl

.PHONY: need-openssl
need-openssl:
	@scripts/need-debian openssl:openssl

ifneq ($(filter gate,$(ARGS)),)
bench: need-nginx need-wrk
endif

.PHONY: need-nginx
need-nginx:
	@scripts/need-debian nginx:nginx

.PHONY: need-wrk
need-wrk:
	@scripts/need-debian wrk:wrk

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-16s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: need-compiler
need-compiler:
	@command -v cargo >/dev/null || { echo 'This needs Rust: see https://rustup.rs' >&2; exit 1; }
	@scripts/need-debian gcc:cc libclang-dev

.PHONY: need-server
need-server:
	@scripts/need-debian 'redis-server:$(RL_SERVER)'
