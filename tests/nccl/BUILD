load("//tools/build:defs.bzl", "NO_SANITIZER", "yali_test")

yali_test(
    name = "nccl_test",
    srcs = [
        "nccl_rank.h",
        "nccl_test.cc",
    ],
    gpu = True,
    deps = [
        "//nccl:core",
        "//tests/support",
    ],
)

sh_test(
    name = "preload_test",
    srcs = ["preload_test.sh"],
    data = [
        "program.c",
        "symbols.txt",
        "//tests/tools/build:harness.sh",
        "//tools/install",
    ],
    target_compatible_with = NO_SANITIZER,
)
