#!/usr/bin/env bash
# Holds libyali.so.0 to the listed symbols. Add a new function to its list; removing one needs a new soname.
root=$PWD
# shellcheck source=tests/tools/build/harness.sh
source tests/tools/build/harness.sh

test_the_library_exports_the_listed_symbols() {
  # A host-only build has no cuda_symbols.txt here.
  sort "$root"/tests/abi/*symbols.txt >listed
  nm -D --defined-only "$root/runtime/libyali.so.0" | awk '$2 != "A" { print $3 }' | sort >exported
  diff -u listed exported
}

run_cases
