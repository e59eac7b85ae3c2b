load("//tools/build:defs.bzl", "if_cuda", "yali_library")

# What yali-bench and yali-doctor share. It knows the library only by its public API.
yali_library(
    name = "common",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//runtime:headers",
        "//tools/build/deps:cli11",
        "//tools/build/deps:fmt",
        "//tools/build/deps:json",
    ] + if_cuda(["//tools/build/deps:cudart"]),
)
