load("//tools/build:defs.bzl", "NO_SANITIZER", "yali_binary")

yali_binary(
    name = "libprofiler.so",
    testonly = True,
    srcs = ["profiler.c"],
    linkshared = True,
    deps = ["//tools/build/deps:cudart"],
)

sh_test(
    name = "trace_test",
    size = "small",
    srcs = ["trace_test.sh"],
    data = [
        ":libprofiler.so",
        "//tests/tools/build:harness.sh",
        "//tools/bench:yali-bench",
    ],
    target_compatible_with = NO_SANITIZER,
)
