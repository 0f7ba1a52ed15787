# shellcheck shell=bash
# Finds the tools that the other scripts need, and fetches the missing ones into target/tools.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=$ROOT/target/tools
GUEST_TARGET=wasm32-unknown-unknown
KAFKA_LIBS=$TOOLS/kafka-$(cksum <"$ROOT/tests/broker/pom.xml" | cut -d ' ' -f 1)

has() { command -v "$1" >/dev/null; }

say() { echo "==> $*" >&2; }

fail() {
  printf 'error: %s\n  help: %s\n' "$1" "$2" >&2
  exit 1
}

# from_conda NAME PACKAGE...: puts the packages' programs first on the PATH.
from_conda() {
  local folder=$TOOLS/$1
  shift
  if [[ ! -e $folder/.complete ]]; then
    say "fetching $*"
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$@" >&2
    touch "$folder/.complete"
  fi
  PATH=$folder/bin:$PATH
}

# from_archive NAME URL: unpacks a .tar.gz that holds one folder.
from_archive() {
  local folder=$TOOLS/$1
  if [[ ! -e $folder/.complete ]]; then
    say "fetching $1"
    mkdir -p "$folder"
    curl --fail --silent --show-error --location "$2" | tar -xz -C "$folder" --strip-components 1
    touch "$folder/.complete"
  fi
  PATH=$folder/bin:$folder/Contents/Home/bin:$PATH
}

need_java() {
  local version
  version=$(java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p') || true
  if ((${version:-0} >= 17)); then
    return
  fi
  unset JAVA_HOME
  if has micromamba; then
    from_conda java 'openjdk>=17'
  else
    local system machine
    system=$(uname -s | sed 's/Linux/linux/; s/Darwin/mac/')
    machine=$(uname -m | sed 's/x86_64/x64/; s/arm64/aarch64/')
    from_archive jdk "https://api.adoptium.net/v3/binary/latest/21/ga/$system/$machine/jdk/hotspot/normal/eclipse"
  fi
}

need_kafka() {
  need_java
  if [[ ! -d $KAFKA_LIBS ]]; then
    has mvn || from_archive maven https://repo.maven.apache.org/maven2/org/apache/maven/apache-maven/3.9.9/apache-maven-3.9.9-bin.tar.gz
    say "fetching Apache Kafka"
    mvn --quiet --batch-mode --file "$ROOT/tests/broker/pom.xml" dependency:copy-dependencies \
      -DoutputDirectory="$KAFKA_LIBS.partial" >&2
    mv "$KAFKA_LIBS.partial" "$KAFKA_LIBS"
  fi
}

need_shellcheck() {
  if has shellcheck; then
    return
  fi
  has micromamba || fail "shellcheck is not installed" "install it with your package manager"
  from_conda shellcheck shellcheck
}

# Runs cargo for WebAssembly, with a toolchain that can. The subshell keeps that one off the caller's PATH.
guest_cargo() (
  if [[ ! -d $(rustc --print sysroot)/lib/rustlib/$GUEST_TARGET ]]; then
    if has micromamba; then
      from_conda rust-wasm rust=1.96.0 "rust-std-$GUEST_TARGET=1.96.0"
    elif has rustup; then
      rustup target add "$GUEST_TARGET"
    else
      fail "Rust has no $GUEST_TARGET target" "install Rust with rustup"
    fi
  fi
  local command=$1
  shift
  cd "$ROOT" || exit
  # Panic messages hold source paths, which must not be those of whoever built the module.
  RUSTFLAGS="--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo --remap-path-prefix=$ROOT=." \
    cargo "$command" --locked --profile guest --target "$GUEST_TARGET" --target-dir target/guests "$@"
)
