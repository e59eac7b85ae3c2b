#!/usr/bin/env bash
# Installs Yali, moves the tree, and uses it from another Bazel workspace. It runs Bazel, so Bazel cannot run it.
# Usage: tests/install/bazel_test.sh [FLAG...]    The flags are for Yali's own build.
root=$(realpath "${BASH_SOURCE[0]%/*}/../..")
# shellcheck source=tests/tools/build/harness.sh
source "$root/tests/tools/build/harness.sh"
flags=("$@")

test_bazel() {
  env -C "$root" tools/bazel run "${flags[@]}" //:install -- "$PWD/first"
  mv first moved
  mkdir project
  cp "$root/tests/install/outside.c" project
  echo "local_repository(name = 'yali', path = '$PWD/moved/lib/bazel/yali')" >project/WORKSPACE
  echo "cc_binary(name = 'outside', srcs = ['outside.c'], deps = ['@yali'])" >project/BUILD
  # These keep Bazel from downloading its own rules.
  sed -n "s|%workspace%|$root|; /^common/p" "$root/.bazelrc" >project/.bazelrc
  local bazel=("$root/tools/bazel" --batch --output_base="$PWD/output")
  cd project
  expect 0 'sum 6.*sum 6.*sum 6' env YALI_DEVICE=host \
    "${bazel[@]}" run --run_under='@yali//:bin/yali-launch -n 3' //:outside
}

run_cases
