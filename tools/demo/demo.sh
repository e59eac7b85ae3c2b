#!/bin/sh
# A first run: 4 ranks all-reduce, on the GPU if there is one and else on the host. Arguments go to yali-bench.
set -eu

# `bazel run` and the tests start in the folder that holds the programs. Elsewhere it lies beside this script.
if [ ! -x tools/launch/yali-launch ]; then
  for programs in "$0".runfiles/*/tools/launch; do cd "$programs/../.."; done
fi

exec tools/launch/yali-launch -n 4 --no-label -- tools/bench/yali-bench -b 1K -e 32M -f 8 --buffers shared "$@"
