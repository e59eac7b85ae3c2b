load("//tools/build:defs.bzl", "NO_SANITIZER", "if_cuda", "yali_library")

yali_library(
    name = "layouts",
    testonly = True,
    srcs = ["layouts.c"],
    copts = [
        "-std=c99",
        "-pedantic-errors",
    ],
    deps = ["//runtime:headers"] + if_cuda(["//tools/build/deps:cudart"]),
)

sh_test(
    name = "abi_test",
    size = "small",
    srcs = ["abi_test.sh"],
    data = [
        "symbols.txt",
        ":layouts",
        "//runtime:libyali.so.0",
        "//tests/tools/build:harness.sh",
    ] + if_cuda(["cuda_symbols.txt"]),
    target_compatible_with = NO_SANITIZER,
)
