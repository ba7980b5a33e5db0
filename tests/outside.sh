#!/usr/bin/env bash
# Runs the README's first sample in crates outside the checkout: one that depends on the committed
# tree by its git URL, and one built on the output of `cargo package`.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=$scratch/target

run_sample_with() {
  cargo new --quiet --vcs none "$scratch/$1"
  cd "$scratch/$1"
  cat >>Cargo.toml
  cp "$root/Cargo.lock" .
  awk '/^```$/ && inside { exit } inside; /^```rust/ { inside = 1 }' "$root/README.md" >src/main.rs
  cargo run --quiet | grep '^stand up, .* late$'
}

run_sample_with from-git <<EOF
tourbillon = { git = "file://$root", rev = "$(git -C "$root" rev-parse HEAD)" }
EOF

cargo package --quiet --manifest-path "$root/Cargo.toml" --allow-dirty --no-verify -p tourbillon-wal -p tourbillon
for crate in "$scratch"/target/package/*.crate; do tar -xzf "$crate" -C "$scratch"; done
run_sample_with from-package <<EOF
tourbillon = { path = "$(echo "$scratch"/tourbillon-[0-9]*)" }

[patch.crates-io]
tourbillon-wal = { path = "$(echo "$scratch"/tourbillon-wal-*)" }
EOF
