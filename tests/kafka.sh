#!/usr/bin/env bash
set -euo pipefail

usage() {
  cat <<'EOF'
Runs things against a throwaway Apache Kafka broker on free loopback ports.

  tests/kafka.sh [FILTER...]        run the real-broker tests; arguments go to the test harness
  tests/kafka.sh --run COMMAND...   run a command, such as an example, with KAFKA_BROKERS set
  tests/kafka.sh --serve            print the broker's address and keep it running until Ctrl-C

Needs Java 25 or later, and Maven 3.10 the first time. KAFKA_JARS names the folder in which Kafka is
kept (default: target/kafka). --run and --serve tune the JVM for speed, and tests for a quick start.
EOF
}

case "${1:-}" in -h | --help) usage && exit ;; esac

root=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
export KAFKA_JARS=${KAFKA_JARS:-$target/kafka}

need() {
  command -v "$1" >/dev/null || { echo "tests/kafka.sh needs $2: $1 is not on the PATH" >&2 && exit 1; }
}

need java "Java 25 or later"
mkdir -p "$KAFKA_JARS"
KAFKA_JARS=$(cd "$KAFKA_JARS" && pwd)
# A folder per list of jars, renamed into place, so neither an upgrade nor Ctrl-C leaves a mixture.
KAFKA_JARS+=/$(cksum <"$root/tests/pom.xml" | cut -d' ' -f1)
if [[ ! -d $KAFKA_JARS ]]; then
  need mvn "Maven 3.10 or later"
  echo "Fetching Apache Kafka into $KAFKA_JARS" >&2
  mvn --batch-mode --quiet --file "$root/tests/pom.xml" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$KAFKA_JARS.partial"
  mv "$KAFKA_JARS.partial" "$KAFKA_JARS"
fi

# The same selection as `cargo test --workspace`, so that librdkafka and OpenSSL are built once.
workspace=(--manifest-path "$root/Cargo.toml" --workspace)
cargo build "${workspace[@]}" --bins --tests
broker=$target/debug/broker
export TOURBILLON_BIN=${TOURBILLON_BIN:-$target/debug/tourbillon}

case "${1:-}" in
  --serve) exec "$broker" --full-speed ;;
  --run) exec "$broker" --full-speed "${@:2}" ;;
esac

suites=()
for suite in "$root"/tests/tests/*/; do suites+=(--test "$(basename "$suite")"); done
exec "$broker" cargo test "${workspace[@]}" "${suites[@]}" --no-fail-fast -- --ignored "$@"
