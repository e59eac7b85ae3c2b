load("//tools/build:defs.bzl", "if_cuda", "yali_binary", "yali_library", "yali_test")

yali_library(
    name = "strict",
    testonly = True,
    srcs = ["strict.cc"],
    copts = [
        "-std=c++17",
        "-pedantic-errors",
        "-Wconversion",
        "-Wshadow",
    ],
    deps = ["//runtime:headers"] + if_cuda(["//tools/build/deps:cudart"]),
)

# Unoptimised, so that the header's functions are symbols beside the library's own.
yali_binary(
    name = "weighted_mean_static",
    testonly = True,
    srcs = ["//examples/cpp:weighted_mean.cc"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    deps = ["//runtime:core"],
)

yali_test(
    name = "cpp_test",
    srcs = ["cpp_test.cc"],
    data = [
        ":weighted_mean_static",
        "//examples/cpp:weighted_mean",
    ],
    deps = [
        ":strict",
        "//runtime:yali",
        "//tests/tools:run_program",
    ],
)
