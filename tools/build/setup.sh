# shellcheck shell=bash
# Functions that install the build's missing dependencies, for tools/bazel and .ci/run. Each prints what it will
# install.

export YALI_CACHE=${YALI_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/yali}

say() { echo "yali: $*" >&2; }

has_program() { command -v "$1" >/dev/null; }

# Prints the path of a header, or a folder of headers, that is installed on this machine. The order is the compiler's.
find_header() {
  local folder
  for folder in /usr/local/include /usr/include; do
    [[ -r $folder/$1 ]] && echo "$folder/$1" && return
  done
  return 1
}

# Whether a program, a <header> or an absolute path (which may be a pattern) is on this machine.
has() {
  if [[ $1 == \<*\> ]]; then
    find_header "${1:1:-1}" >/dev/null
  elif [[ $1 == /* ]]; then
    compgen -G "$1" >/dev/null
  else
    has_program "$1"
  fi
}

apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  has_program apt-get || return 1
  if ((EUID == 0)); then
    say "installing with apt-get: $*"
  else
    has_program sudo || return 1
    say "installing with sudo apt-get: $*"
    sudo -n true 2>/dev/null || { [[ -t 0 ]] && sudo -v; } || return 1
    apt=(sudo "${apt[@]}")
  fi
  # One unreachable repository fails the update, but the packages may still be available from another repository.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# Usage: need PACKAGE=EVIDENCE...
# Installs each Debian package whose evidence (a program, a <header> or an absolute path) is missing. If the install
# fails, lists the missing packages and fails.
need() {
  local each missing=()
  for each in "$@"; do has "${each#*=}" || missing+=("$each"); done
  ((${#missing[@]} == 0)) && return
  apt_install "${missing[@]%%=*}" && return
  say "these are missing, and could not be installed:"
  for each in "${missing[@]}"; do printf '  %-24s (Debian package %s)\n' "${each#*=}" "${each%%=*}" >&2; done
  if has_program apt-get; then say "as root, run: apt-get install ${missing[*]%%=*}"; fi
  return 1
}

# Creates a conda environment with the py-rattler library, for machines that have no conda client.
rattler_create() {
  local library=$YALI_CACHE/rattler
  if [[ ! -d $library/rattler ]]; then
    python3 -m pip --version >/dev/null 2>&1 || apt_install python3-pip ca-certificates || return 1
    say "there is no conda client, so installing py-rattler with pip into $library"
    python3 -m pip install --quiet --only-binary=:all: --target "$library" 'py-rattler>=0.20,<0.29' || return 1
  fi
  PYTHONPATH=$library python3 - "$@" <<'PYTHON'
import asyncio, os, sys, rattler

async def create(prefix, *specs):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)

asyncio.run(create(*sys.argv[1:]))
os._exit(0)  # The library's worker threads can crash the interpreter's shutdown.
PYTHON
}

# Usage: conda_create PREFIX SPEC...
# Creates a conda environment, once. PREFIX/.complete marks success, so an interrupted install starts over. A lock makes
# concurrent calls safe.
conda_create() (
  prefix=$1
  mkdir -p "$YALI_CACHE" && exec 9>"$prefix.lock" && flock 9 || exit
  [[ -e $prefix/.complete ]] && exit
  say "installing from conda-forge into $prefix: ${*:2}"
  rm -rf "$prefix"
  client=$(type -P micromamba mamba conda | head -n 1) || true  # `type` fails if any one of them is missing.
  if [[ -n $client ]]; then
    "$client" create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
  else
    rattler_create "$@"
  fi >&2 && touch "$prefix/.complete"
)
