#!/usr/bin/env bash
# A profiler that NVTX loads sees every call.
root=$PWD
# shellcheck source=tests/tools/build/harness.sh
source tests/tools/build/harness.sh

test_each_call_is_a_range() {
  local bench=(env YALI_DEVICE=host "NVTX_INJECTION64_PATH=$root/tests/trace/libprofiler.so" "$root/tools/bench/yali-bench")
  expect 0 '<Yali: all_reduce of 4096 bytes in Yali>.*<Yali: scatter of 4096 bytes in Yali>' \
    "${bench[@]}" -b 4K -e 4K -n 1 --collective all
  expect 0 '<Yali: send or receive of 8192 bytes in Yali>' "${bench[@]}" -b 4K -e 4K -n 1 --collective send_recv
}

run_cases
