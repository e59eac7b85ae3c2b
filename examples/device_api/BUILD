load("//tools/build:defs.bzl", "cuda_library", "yali_binary")

NAMES = [
    "all_reduce_rms_norm",
    "halo_exchange",
    "put_bench",
]

[
    cuda_library(
        name = name + "_main",
        srcs = [
            name + ".cu",
            "rank.h",
        ],
        deps = ["//runtime:headers"],
    )
    for name in NAMES
]

[
    yali_binary(
        name = name,
        visibility = ["//tests:__subpackages__"],
        deps = [
            name + "_main",
            "//runtime:yali",
        ],
    )
    for name in NAMES
]
