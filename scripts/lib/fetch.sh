# shellcheck shell=bash
# shellcheck disable=SC2034 # The variables set here are read by the scripts that source this file.
# Finds the servers' programs: pinned builds, fetched once into a cache that all checkouts share, or
# else PATH.

POSTGRES_VERSION=18.6
REDIS_VERSION=8.8.0
OPENSEARCH_VERSION=3.5.0
ANVIL_VERSION=1.7.1
NODE_VERSION=22.22.3
CONTRACT_PACKAGES=(@openzeppelin/contracts@4.9.6 @uniswap/v2-core@1.0.1)
# What the client libraries are checked and tested with.
SDK_PYTHON_PACKAGES=(websockets==17.4 httpx==0.29.0)
SDK_PYTHON_FRAMEWORKS=(django==5.2.20 sqlalchemy==2.1.10)

# Root's servers run as an unprivileged user, who cannot reach root's home.
if is_root; then
  CACHE=${HOLDFAST_CACHE:-/var/cache/holdfast}
else
  CACHE=${HOLDFAST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/holdfast}
fi
case $CACHE in /*) ;; *) CACHE=$PWD/$CACHE ;; esac

# Sets CONDA to the package manager, if there is one.
find_conda() {
  # After `shell init` these are shell functions, which a script does not inherit; the variables
  # name the programs.
  for CONDA in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    if have "$CONDA"; then return 0; fi
  done
  return 1
}

# take_lock PATH: waits until the link PATH names this process. One left by a dead process is
# removed.
take_lock() {
  local lock=$1 holder
  until ln -s $$ "$lock" 2>/dev/null; do
    if ! holder=$(readlink "$lock"); then
      # Either the lock was just released, or links cannot be made here at all.
      ln -s $$ "$lock.$$" || die "cannot write to $CACHE: set HOLDFAST_CACHE to another folder"
      rm "$lock.$$"
      continue
    fi
    if ! kill -0 "$holder" 2>/dev/null && [ "$(readlink "$lock")" = "$holder" ]; then
      rm -f "$lock"
    fi
    sleep 1
  done
}

# cached NAME COMMAND...: sets PREFIX to the cache's folder NAME, which COMMAND fills the first
# time. Conda environments cannot be moved once made, so a lock and a marker stand in for an atomic
# rename.
cached() {
  local name=$1
  local lock=$CACHE/$name.lock
  local log=$CACHE/$name.log
  shift
  PREFIX=$CACHE/$name
  [ ! -e "$PREFIX/.complete" ] || return 0
  (umask 022 && mkdir -p "$CACHE") ||
    die "cannot create $CACHE: set HOLDFAST_CACHE to another folder"
  take_lock "$lock"
  if [ ! -e "$PREFIX/.complete" ]; then
    say "Fetching $name into $CACHE"
    rm -rf "$PREFIX"
    if (umask 022 && "$@") >"$log" 2>&1; then
      touch "$PREFIX/.complete"
    else
      tail -n 20 "$log" >&2
    fi
  fi
  rm -f "$lock"
  [ -e "$PREFIX/.complete" ] || die "could not fetch $name; the whole log is $log"
}

# conda_package NAME VERSION: sets PREFIX to an environment that holds the package.
conda_package() {
  [ -e "$CACHE/$1-$2/.complete" ] || find_conda || return 1
  cached "$1-$2" "${CONDA:-}" create --yes --prefix "$CACHE/$1-$2" \
    --override-channels --channel conda-forge "$1=$2"
}

# missing WHAT HOW_TO_INSTALL...
missing() {
  die "$1 was not found. Install micromamba (https://mamba.readthedocs.io), mamba or conda," \
    "and it is fetched for you. Or ${*:2}."
}

# Sets POSTGRES_BIN to the folder of postgres, initdb and psql.
find_postgres() {
  if conda_package postgresql "$POSTGRES_VERSION"; then
    POSTGRES_BIN=$PREFIX/bin
    return
  fi
  # Debian keeps the server off PATH, where only pg_config knows of it.
  for POSTGRES_BIN in "$(dirname "$(command -v initdb)")" "$(pg_config --bindir 2>/dev/null)"; do
    if [ -x "$POSTGRES_BIN/initdb" ] && [ -x "$POSTGRES_BIN/postgres" ]; then return; fi
  done
  missing PostgreSQL "install version 15 or newer" \
    "('apt-get install postgresql', 'brew install postgresql@18') and put initdb on PATH"
}

# Sets REDIS_SERVER to the program.
find_redis() {
  if conda_package redis-server "$REDIS_VERSION"; then
    REDIS_SERVER=$PREFIX/bin/redis-server
  else
    REDIS_SERVER=$(command -v redis-server || command -v valkey-server) ||
      missing Redis "put redis-server 7 or newer on PATH" \
        "('apt-get install redis-server', 'brew install redis')"
  fi
}

# Sets OPENSEARCH_PROGRAM, OPENSEARCH_JVM_OPTIONS, and OPENSEARCH_JDK unless the installation finds
# its own.
find_opensearch() {
  local folder
  if conda_package opensearch "$OPENSEARCH_VERSION"; then
    OPENSEARCH_PROGRAM=$PREFIX/libexec/opensearch/bin/opensearch
    OPENSEARCH_JDK=$PREFIX/lib/jvm
    # The package leaves this folder out, and the server does not start without it.
    (umask 022 && mkdir -p "$PREFIX/libexec/opensearch/plugins")
  else
    OPENSEARCH_JDK=${OPENSEARCH_JAVA_HOME:-}
    OPENSEARCH_PROGRAM=$(command -v opensearch) ||
      missing OpenSearch "put opensearch on PATH ('brew install opensearch'," \
        "or the minimal archive from https://opensearch.org/downloads)"
  fi
  for folder in "${OPENSEARCH_PROGRAM%/*}"/../{config,etc/opensearch} \
    "${OPENSEARCH_PATH_CONF:-/etc/opensearch}"; do
    OPENSEARCH_JVM_OPTIONS=$folder/jvm.options
    if [ -r "$OPENSEARCH_JVM_OPTIONS" ]; then return; fi
  done
  die "cannot read the jvm.options of $OPENSEARCH_PROGRAM: set OPENSEARCH_PATH_CONF to its folder"
}

# Sets ANVIL to the program. Foundry publishes it on npm, as one package for each platform.
find_anvil() {
  local name=anvil-$ANVIL_VERSION path=$PATH
  if [ ! -e "$CACHE/$name/.complete" ] && ! have npm; then
    if conda_package nodejs "$NODE_VERSION"; then
      path=$PREFIX/bin:$PATH
    else
      ANVIL=$(command -v anvil) || missing Anvil "put npm or anvil (https://getfoundry.sh) on PATH"
      return
    fi
  fi
  cached "$name" unpack_anvil "$path"
  ANVIL=$PREFIX/package/bin/anvil
}

unpack_anvil() {
  local platform
  platform=$(uname -sm | tr 'A-Z ' 'a-z-' | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  mkdir "$PREFIX" && cd "$PREFIX" &&
    PATH=$1 npm pack "@foundry-rs/anvil-$platform@$ANVIL_VERSION" &&
    tar -xzf ./*.tgz && rm ./*.tgz && chmod 755 package/bin/anvil
}

# Sets CONTRACTS to a node_modules folder with the compiled contracts that the indexer is tested on.
find_contracts() {
  local path=$PATH
  if ! have npm; then
    conda_package nodejs "$NODE_VERSION" || missing Node.js "put npm on PATH"
    path=$PREFIX/bin:$PATH
  fi
  PATH=$path tools test-contracts npm_install "${CONTRACT_PACKAGES[@]}"
  CONTRACTS=$PREFIX/node_modules
}

# Puts node and npm on PATH.
find_node() {
  if conda_package nodejs "$NODE_VERSION"; then PATH=$PREFIX/bin:$PATH; fi
  have npm || missing Node.js "put npm and node 20.19 or newer on PATH"
}

# tools NAME INSTALLER PACKAGE...: sets PREFIX to a folder of the cache, whose name changes with the
# versions.
tools() { cached "$1-$(echo "${*:3}" | cksum | cut -d' ' -f1)" "${@:2}"; }

pip_install() { python3 -m venv "$PREFIX" && "$PREFIX/bin/pip" install "$@"; }

npm_install() {
  mkdir -p "$PREFIX" && npm install --prefix "$PREFIX" --ignore-scripts --no-audit --no-fund "$@"
}
