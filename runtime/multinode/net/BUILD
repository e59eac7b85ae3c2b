load("//tools/build:defs.bzl", "if_cuda", "if_gloo_source", "yali_library")

CUDA_SOURCES = [
    "nccl_comms.cc",
    "nccl_transport.cc",
]

# The transports between nodes.
yali_library(
    name = "net",
    srcs = glob(
        ["*.cc"],
        exclude = CUDA_SOURCES + ["no_cuda.cc"],
    ) + if_cuda(
        CUDA_SOURCES,
        otherwise = ["no_cuda.cc"],
    ),
    hdrs = glob(["*.h"]),
    data = ["//runtime/multinode/net/gloo:plugin"],
    local_defines = if_gloo_source(["YALI_GLOO_IS_IN_PLUGIN"]),
    visibility = [
        "//runtime/multinode:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//base",
        "//bootstrap/control_plane",
        "//bootstrap/loop",
        "//bootstrap/net",
        "//proto:init",
        "//runtime/engine",
        "//runtime/engine/cuda",
        "//runtime/multinode/net/gloo:interface",
        "//runtime/multinode/net/nccl",
        "//runtime/topology",
    ] + if_cuda(["//ipc/cuda"]),
)
