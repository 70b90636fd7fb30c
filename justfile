# List the tasks
default:
    @just --list --unsorted

# Run the tests, or those whose names contain FILTER
test *FILTER:
    cargo test --workspace {{ FILTER }}

# Check the formatting, and run every linter
lint:
    cargo fmt --all --check
    cargo clippy --workspace --all-targets -- -D warnings
    tests/lint

# Format the Rust code
fmt:
    cargo fmt --all
    for manifest in tests/bench/*/Cargo.toml; do cargo fmt --manifest-path "$manifest"; done

# Make the fixture of this build's storage format again; only until that format is released
fixture:
    KEEP_FIXTURE=1 cargo test --workspace --test e2e what_this_build_stores_opens

# Run a pack on a real small model under llama.cpp
live:
    cargo build
    tests/live/run "${CARGO_TARGET_DIR:-target}/debug/tenure"

# Hold Tenure against other people's programs; all SUITES by default
interop *SUITES:
    cargo build
    tests/interop/run "${CARGO_TARGET_DIR:-target}/debug/tenure" {{ SUITES }}

# Measure Tenure beside Restate; OPTIONS go to tests/bench/compare
bench *OPTIONS:
    tests/bench/setup harness tenure restate
    tests/bench/compare tenure restate {{ OPTIONS }}

# Run the seeded simulation at length
sim seeds="100000":
    SIM_SEEDS={{ seeds }} cargo test --release -p tenure-sim --test world

# Run the property tests and fuzz the parsers at length
fuzz seeds="100000":
    SIM_SEEDS={{ seeds }} cargo test --workspace seeded

# Break real processes under load
chaos runs="10000" faults="200":
    CHAOS_RUNS={{ runs }} CHAOS_FAULTS={{ faults }} cargo test --release -p tenure --test e2e chaos -- --nocapture

# Start three brokers, two controllers and two engines on this machine
cluster:
    cargo build --release
    deploy/local-cluster "${CARGO_TARGET_DIR:-target}/release/tenure" "${CARGO_TARGET_DIR:-target}/cluster"
