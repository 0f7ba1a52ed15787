# shellcheck shell=bash
# Finds the tools that the other scripts need, and fetches the missing ones into target/tools.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=$ROOT/target/tools
GUEST_TARGET=wasm32-unknown-unknown
KAFKA_LIBS=$TOOLS/kafka-$(cksum <"$ROOT/tests/broker/pom.xml" | cut -d ' ' -f 1)
OLD_KAFKA_LIBS=$TOOLS/old-kafka-$(cksum <"$ROOT/tests/broker/old.pom.xml" | cut -d ' ' -f 1)
REGISTRY=$TOOLS/registry-$(cat "$ROOT"/tests/registry/{pom.xml,src/main/java/registry/*} | cksum | cut -d ' ' -f 1)

has() { command -v "$1" >/dev/null; }

say() { echo "==> $*" >&2; }

fail() {
  printf 'error: %s\n  help: %s\n' "$1" "$2" >&2
  exit 1
}

# start_beside COMMAND...: runs one command in the background, and keeps its output for finish_beside.
start_beside() {
  beside_log=$(mktemp)
  "$@" >"$beside_log" 2>&1 &
  beside=$!
}

# Waits for that command, shows its output, and returns its status.
finish_beside() {
  local status=0
  wait "$beside" || status=$?
  cat "$beside_log"
  rm "$beside_log"
  return "$status"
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
  version=$(javac -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p') || true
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

need_maven() {
  need_java
  # Maven's runs are too short to repay the JVM's second compiler.
  export MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}"
  has mvn || from_archive maven https://repo.maven.apache.org/maven2/org/apache/maven/apache-maven/3.9.9/apache-maven-3.9.9-bin.tar.gz
}

# need_jars NAME POM FOLDER [MAVEN_OPTION]...: puts what the POM depends on in the folder.
need_jars() {
  need_java
  if [[ ! -d $3 ]]; then
    need_maven
    say "fetching $1"
    mvn --quiet --batch-mode --file "$2" dependency:copy-dependencies -DoutputDirectory="$3.partial" "${@:4}" >&2
    mv "$3.partial" "$3"
  fi
}

need_kafka() {
  need_jars "Apache Kafka" "$ROOT/tests/broker/pom.xml" "$KAFKA_LIBS"
}

# The last release whose groups cannot fence a transaction, and the last of the next two major versions.
need_old_kafka() {
  local release
  for release in 2.4.1 2.8.2 3.9.1; do
    need_jars "Apache Kafka $release" "$ROOT/tests/broker/old.pom.xml" "$OLD_KAFKA_LIBS-$release" "-Dkafka.version=$release"
  done
}

# Sets LAST_RELEASE to the router of release 0.1.0, which it builds once from its commit.
need_last_release() {
  local commit=cea1ea4 source
  export LAST_RELEASE=$TOOLS/router-$commit
  if [[ ! -e $LAST_RELEASE ]]; then
    say "building the last release"
    source=$(mktemp -d)
    git -C "$ROOT" archive "$commit" | tar -x -C "$source"
    (cd "$source" && cargo build --locked --release --target-dir target)
    install -D "$source/target/release/router" "$LAST_RELEASE"
    rm -rf "$source"
  fi
}

need_registry() {
  need_java
  if [[ ! -e $REGISTRY/.complete ]]; then
    need_maven
    say "building the schema registry"
    mkdir -p "$REGISTRY"
    cp -R "$ROOT"/tests/registry/{pom.xml,src} "$REGISTRY"
    mvn --quiet --batch-mode --global-settings "$ROOT/tests/registry/central-only.xml" --file "$REGISTRY/pom.xml" package >&2
    touch "$REGISTRY/.complete"
  fi
}

# Sets STREAMS to a folder with the benchmark's Kafka Streams application and its libraries.
need_streams() {
  local source=$ROOT/tests/bench/streams
  STREAMS=$TOOLS/streams-$(cksum <"$source/pom.xml" | cut -d ' ' -f 1)
  export STREAMS
  need_jars "Kafka Streams" "$source/pom.xml" "$STREAMS"
  javac -Xlint:all,-classfile,-path -Werror -cp "$STREAMS/*" -d "$STREAMS" "$source"/*.java
}

# Sets MIRROR_MAKER to a folder with its libraries.
need_mirror_maker() {
  local pom=$ROOT/tests/bench/mirror_maker.pom.xml
  MIRROR_MAKER=$TOOLS/mirror-maker-$(cksum <"$pom" | cut -d ' ' -f 1)
  export MIRROR_MAKER
  need_jars "MirrorMaker 2" "$pom" "$MIRROR_MAKER"
}

# need_program NAME: for one that conda-forge has under the same name.
need_program() {
  if has "$1"; then
    return
  fi
  has micromamba || fail "$1 is not installed" "install it with your package manager"
  from_conda "$1" "$1"
}

# from_debian PROGRAM PACKAGE: unpacks a package that needs nothing but libc. With lists of its own, that takes no root.
from_debian() {
  local folder=$TOOLS/debian
  local apt=(apt-get -qq -o "Dir::State::lists=$folder/lists" -o "Dir::Cache=$folder" -o APT::Sandbox::User=root)
  PATH=$PATH:$folder/usr/bin
  if has "$1"; then
    return
  fi
  has apt-get || fail "$1 is not installed" "install it with your package manager"
  say "fetching $1"
  [[ -d $folder/lists ]] || { mkdir -p "$folder/lists/partial" && "${apt[@]}" update >&2; }
  (cd "$folder" && "${apt[@]}" download "$2" && dpkg-deb --extract "$2"_*.deb .) >&2
}

# Prometheus's own checker, a registry for modules, and a client for it that is not ours.
need_operators_tools() {
  from_debian promtool prometheus
  from_debian docker-registry docker-registry
  need_program oras
}

# componentize-py, the Python linters, Confluent's client, and Zig, which brings a C compiler and a libc for WebAssembly.
need_python_tools() {
  local requirements=$ROOT/scripts/requirements.txt
  local folder
  folder=$TOOLS/python-$(cksum <"$requirements" | cut -d ' ' -f 1)
  if [[ ! -e $folder/.complete ]]; then
    if ! python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
      has micromamba || fail "Python 3.10 or later, with venv, is not installed" "install it with your package manager"
      from_conda cpython 'python>=3.10'
    fi
    say "fetching the Python tools"
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --requirement "$requirements" >&2
    ln -s "$("$folder/bin/python" -c 'import ziglang; print(ziglang.__path__[0])')/zig" "$folder/bin/zig"
    touch "$folder/.complete"
  fi
  PATH=$folder/bin:$PATH
}

# jco and the JavaScript linters.
need_js_tools() {
  local version folder
  version=$(node --version 2>/dev/null | sed 's/v\([0-9]*\).*/\1/') || true
  if ((${version:-0} < 20)); then
    has micromamba || fail "Node.js 20 or later is not installed" "install it with your package manager"
    from_conda node 'nodejs>=20'
  fi
  folder=$TOOLS/js-$(cksum <"$ROOT/scripts/package.json" | cut -d ' ' -f 1)
  if [[ ! -e $folder/.complete ]]; then
    say "fetching the JavaScript tools"
    mkdir -p "$folder"
    cp "$ROOT/scripts/package.json" "$folder"
    npm install --prefix "$folder" --no-audit --no-fund --loglevel error >&2
    touch "$folder/.complete"
  fi
  PATH=$folder/node_modules/.bin:$PATH
}

need_go() {
  local minor
  minor=$(go env GOVERSION 2>/dev/null | sed 's/go1\.\([0-9]*\).*/\1/') || true
  if ((${minor:-0} < 24)); then
    has micromamba || fail "Go 1.24 or later is not installed" "install it from https://go.dev/dl"
    from_conda go 'go-nocgo>=1.24'
  fi
}

# It may put another toolchain first on the PATH, so call it in a subshell.
need_wasm_rust() {
  if [[ -d $(rustc --print sysroot)/lib/rustlib/$GUEST_TARGET ]]; then
    return
  elif has micromamba; then
    from_conda rust-wasm rust=1.96.0 "rust-std-$GUEST_TARGET=1.96.0"
  elif has rustup; then
    rustup target add "$GUEST_TARGET" >&2
  else
    fail "Rust has no $GUEST_TARGET target" "install Rust with rustup"
  fi
}

# Sets GUEST_PATH to one on which `router build` finds the tools of every language.
need_every_language() {
  need_python_tools
  need_js_tools
  need_go
  GUEST_PATH=$(need_wasm_rust && echo "$PATH")
  export GUEST_PATH
}

# Runs cargo for WebAssembly.
guest_cargo() (
  need_wasm_rust
  local command=$1
  shift
  cd "$ROOT" || exit
  # Panic messages hold source paths, which must not be those of whoever built the module.
  # Left to itself, getrandom would ask JavaScript.
  RUSTFLAGS="--cfg getrandom_backend=\"custom\" --remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo --remap-path-prefix=$ROOT=." \
    cargo "$command" --locked --profile guest --target "$GUEST_TARGET" --target-dir target/guests "$@"
)
