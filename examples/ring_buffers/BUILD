load("//tools/build:defs.bzl", "cuda_library", "yali_binary")

cuda_library(
    name = "main",
    srcs = ["ring_buffers.cu"],
    deps = ["//runtime:headers"],
)

yali_binary(
    name = "ring_buffers",
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":main",
        "//runtime:yali",
    ],
)
