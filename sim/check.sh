#!/usr/bin/env bash
# Runs every scenario and a fixed set of swarm seeds, and checks that a debug and a release build
# write the same bytes. SEEDS sets how many seeds.
set -euo pipefail
cd "$(dirname "$0")/.."

# The same selection as `cargo test --workspace`, so that librdkafka and OpenSSL are not built again.
cargo build --workspace --bins --tests
cargo build --workspace --bin tourbillon-sim --release
target=${CARGO_TARGET_DIR:-target}
out=$(mktemp -d)
trap 'rm -r "$out"' EXIT

compare() {
  for build in release debug; do
    "$target/$build/tourbillon-sim" "$@" --json "$out/$build.json" --svg "$out/$build.svg" \
      >"$out/$build.txt" || { cat "$out/$build.txt" && exit 1; }
  done
  for kind in txt json svg; do cmp "$out/release.$kind" "$out/debug.$kind"; done
  echo "passed, and the same in both builds: $*"
}

for scenario in rebalance shutdown slow-handler outage power-loss clock-step priority relay; do
  compare "$scenario"
done
compare max-wait --duration 30s
for seed in $(seq 0 15); do compare swarm --seed "$seed"; done
"$target/release/tourbillon-sim" swarm --seeds "${SEEDS:-50000}"
