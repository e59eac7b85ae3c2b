#!/usr/bin/env bash
# Tests tools/bazel on a PATH of its own, where scripts stand in for Bazel and every installer.
# shellcheck disable=SC2016 # The scripts expand their own variables.
root=$PWD
# shellcheck source=tests/tools/build/harness.sh
source tests/tools/build/harness.sh

# Sets up a PATH that has all the required packages, but no Bazel, apt, conda or CUDA.
machine() {
  local program
  mkdir bin no-cuda
  for program in bash chmod cp dirname env flock grep head mkdir realpath rm sed touch uname; do
    ln -s "$(command -v "$program")" bin/
  done
  for program in g++ patchelf dpkg-source; do fake "$program" :; done
  fake gcc 'echo "#define __GNUC__ 12"'
  fake protoc 'echo libprotoc 3.21.12'
  fake real-bazel 'if [[ $1 == --version ]]; then echo "bazel ${VERSION:-7.4.0}"; else echo "ran $*"; fi'
  cuda_home=$PWD/no-cuda
}

wrapper() {
  env PATH="$PWD/bin" YALI_CACHE="$PWD/cache" CUDA_HOME="$cuda_home" CC="${compiler:-}" PROTOC=protoc BAZEL_REAL= \
    "$root/tools/bazel" "$@" </dev/null
}

toolkit() {
  mkdir -p "$cuda_home"/{bin,include}
  cp bin/g++ "$cuda_home/bin/nvcc"
  echo "#define CUDA_VERSION $1" >"$cuda_home/include/cuda.h"
}

fake_conda() {
  fake conda 'while [[ $1 != --prefix ]]; do shift; done; mkdir -p "$2/bin"; cp bin/real-bazel "$2/bin/bazel-real"; '"$1"
}

create_under_errexit() {
  env PATH="$PWD/bin" YALI_CACHE="$PWD/cache" bash -euo pipefail -c \
    'source "$0"; conda_create "$YALI_CACHE/$1" gcc; echo created' "$root/tools/build/setup.sh" "$1"
}

test_is_silent_when_all_is_there() {
  machine
  cp bin/real-bazel bin/bazel
  toolkit 13000
  expect 0 '^ran --output_base=/x build //a$' wrapper --output_base=/x build //a
}

test_says_when_it_builds_host_only() {
  machine
  cp bin/real-bazel bin/bazel
  expect 0 'host-only library.*ran build' wrapper build
  toolkit 12040
  expect 0 'no CUDA Toolkit 12.5 or later.*ran build' wrapper build
  expect 0 '^ran build --config=host$' wrapper build --config=host
}

test_lists_all_that_it_cannot_install() {
  machine
  rm bin/g++ bin/patchelf
  expect 1 'package g\+\+.*package patchelf.*Bazel 7 is missing' wrapper build
}

test_lists_all_wrong_versions() {
  machine
  cp bin/real-bazel bin/bazel
  fake gcc 'echo "#define __GNUC__ 8"'
  fake protoc 'echo libprotoc 3.12.4'
  expect 1 'GCC .* is version 8, and the build needs 12 or later.*protoc .* is version 3.12.4, .* needs 3.21$' \
    wrapper build
  expect 0 '^ran info$' wrapper info
  fake gcc 'echo "#define __GNUC__ 14"'
  fake protoc 'echo libprotoc 25.1'
  expect 1 '^yali: protoc .* is version 25.1, and the build needs 3.21$' wrapper build
}

test_checks_the_compiler_that_cc_names() {
  machine
  cp bin/real-bazel bin/bazel
  compiler=clang expect 1 'the compiler clang is missing' wrapper build
  fake clang 'printf "#define __GNUC__ 4\n#define __clang_major__ %s\n" "$MAJOR"'
  MAJOR=13 compiler=clang expect 1 'Clang .* is version 13, and the build needs 14 or later' wrapper build
  MAJOR=14 compiler=clang expect 0 'ran build' wrapper build
}

# Usage: source_with NAME HEADER DEFINITION...
source_with() {
  mkdir -p "$1/src" "$1/${2%/*}"
  printf '#define %s\n' "${@:3}" >"$1/$2"
  YALI_CACHE=$PWD/cache YALI_SOURCES=$PWD "$root/tools/build/fetch-source" "$1" unused
}

test_checks_the_versions_of_sources() {
  expect 1 'version 8.1.1, .* needs 9 or later.*set YALI_SOURCES' source_with fmt include/fmt/core.h 'FMT_VERSION 80101'
  rm -r fmt
  expect 0 '/fmt$' source_with fmt include/fmt/base.h 'FMT_VERSION 110002'
  expect 1 'version 1.43, .* needs 1.44' source_with libuv include/uv/version.h UV_VERSION_{'MAJOR 1','MINOR 43'}
  expect 1 'version 1.9.2, .* needs 1.10' \
    source_with spdlog include/spdlog/version.h SPDLOG_VER_{'MAJOR 1','MINOR 9','PATCH 2'}
  local common=src/google/protobuf/stubs/common.h
  expect 1 'version 4.25.1, .* needs 3.21' source_with protobuf $common 'GOOGLE_PROTOBUF_VERSION 4025001'
  expect 0 '/protobuf$' source_with protobuf $common 'GOOGLE_PROTOBUF_VERSION 3021012'
}

test_says_what_it_installs_first() {
  machine
  cp bin/real-bazel bin/bazel
  rm bin/patchelf
  fake sudo '[[ $1 == -n ]] || exec "$@"'
  fake apt-get 'echo "apt-get $*" >&2'
  expect 0 '^yali: installing with (sudo )?apt-get: patchelf.*apt-get .* install .* patchelf.*ran build' wrapper build
  fake apt-get 'exit 100'
  expect 1 'as root, run: apt-get install patchelf' wrapper build
}

test_installs_bazel_once_when_the_own_one_is_not_7() {
  machine
  cp bin/real-bazel bin/bazel
  fake_conda :
  VERSION=8.1.0 expect 0 '^yali: installing from conda-forge.*ran --server_javabase=.* info$' wrapper info
  VERSION=8.1.0 expect 0 '^ran --server_javabase' wrapper info
}

test_begins_an_interrupted_install_again() {
  machine
  fake_conda 'exit 1'
  expect 1 'Bazel 7 is missing' wrapper info
  fake_conda :
  expect 0 'installing from conda-forge.*ran ' wrapper info
}

# tools/build-wheel calls conda_create outside a condition, where any command that fails would end the script.
test_creates_an_environment_under_errexit_with_one_conda_client_or_none() {
  machine
  fake python3 'if [[ $1 == - ]]; then mkdir -p "$2"; fi'
  expect 0 'installing py-rattler.*created$' create_under_errexit first
  fake_conda :
  expect 0 'into [^ ]*/second: gcc.created$' create_under_errexit second
}

run_cases
