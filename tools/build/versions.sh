# shellcheck shell=bash
# Functions that check the versions of what the build takes from the system, for tools/bazel and fetch-source. The
# oldest versions allowed are the oldest with which Yali has been built and tested. Source setup.sh first.

# Usage: check_version WHAT FOUND OLDEST [only]
# With `only`, a later release than OLDEST is refused too. A version that could not be read is left to the compiler.
check_version() {
  local found oldest
  [[ $2 =~ ^[0-9]+(\.[0-9]+)*$ ]] || return 0
  if [[ -n ${4:-} ]]; then
    [[ $2. == "$3".* ]] && return
    say "$1 is version $2, and the build needs $3"
    return 1
  fi
  IFS=. read -ra found <<<"$2.0.0"
  IFS=. read -ra oldest <<<"$3.0.0"
  ((found[0] * 1000000 + found[1] * 1000 + found[2] >= oldest[0] * 1000000 + oldest[1] * 1000 + oldest[2])) && return
  say "$1 is version $2, and the build needs $3 or later"
  return 1
}

# Usage: macros PATTERN [FILE...]
# Prints the values of the numeric macros whose names match, joined by dots, in the order of their definitions.
macros() {
  local values
  mapfile -t values < <(sed -snE "s/^# *define +($1) +\"?([0-9][0-9.]*).*/\\2/p" "${@:2}" 2>/dev/null)
  (IFS=. && echo "${values[*]}")
}

check_compiler() {
  local compiler=${CC:-gcc} predefined
  has_program "$compiler" || { say "the compiler $compiler is missing; set CC to GCC or Clang" && return 1; }
  predefined=$("$compiler" -dM -E -x c /dev/null)
  if [[ $predefined == *__clang_major__* ]]; then
    check_version "Clang (CC=$compiler)" "$(macros __clang_major__ <<<"$predefined")" 14
  else
    check_version "GCC (CC=$compiler)" "$(macros __GNUC__ <<<"$predefined")" 12
  fi
}

# Usage: check_header LIBRARY OLDEST MACRO_PATTERN HEADER...
# Reads the version from the first of the headers that is installed.
check_header() {
  local header path
  for header in "${@:4}"; do
    path=$(find_header "$header") || continue
    check_version "$1 ($path)" "$(macros "$3" "$path")" "$2"
    return
  done
}

# Usage: check_system PROTOC
# Reports every program and library that has the wrong version, and fails if there is one.
check_system() {
  local status=0 release
  check_compiler || status=1
  release=$("$1" --version)
  # Later releases of protobuf need Abseil.
  check_version "protoc (PROTOC=$1)" "${release#libprotoc }" 3.21 only || status=1
  check_header libsodium 1.0.18 SODIUM_VERSION_STRING sodium/version.h || status=1
  check_header CLI11 2.1 CLI11_VERSION CLI/Version.hpp CLI/CLI.hpp || status=1
  check_header nlohmann/json 3.11 'NLOHMANN_JSON_VERSION_[A-Z]+' nlohmann/detail/abi_macros.hpp nlohmann/json.hpp ||
    status=1
  return "$status"
}

# Usage: dotted NUMBER BASE
# Turns a version that is packed into one number, such as 90100 with the base 100, into 9.1.0.
dotted() { if [[ -n $1 ]]; then echo "$(($1 / $2 / $2)).$(($1 / $2 % $2)).$(($1 % $2))"; fi; }

source_versions() { echo "The build needs protobuf 3.21, and at least libuv 1.44, fmt 9 and spdlog 1.10."; }

# Usage: check_source NAME FOLDER
check_source() {
  local what="the source of $1 in $2"
  case $1 in
    fmt) check_version "$what" "$(dotted "$(macros FMT_VERSION "$2"/include/fmt/{core,base}.h)" 100)" 9 ;;
    libuv) check_version "$what" "$(macros 'UV_VERSION_M[AJINOR]+' "$2/include/uv/version.h")" 1.44 ;;
    spdlog) check_version "$what" "$(macros 'SPDLOG_VER_[A-Z]+' "$2/include/spdlog/version.h")" 1.10 ;;
    protobuf)
      check_version "$what" \
        "$(dotted "$(macros GOOGLE_PROTOBUF_VERSION "$2/src/google/protobuf/stubs/common.h")" 1000)" 3.21 only
      ;;
  esac
}
