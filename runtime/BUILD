load("//tools/build:defs.bzl", "if_cuda", "yali_library", "yali_shared_library")

# A host-only library lacks the functions that these declare.
CUDA_HEADERS = glob([
    "include/yali/comm.h",
    "include/yali/ipc.*",
    "include/yali/multicast.*",
])

yali_library(
    name = "headers",
    hdrs = glob(
        ["include/yali/*"],
        exclude = CUDA_HEADERS,
    ) + if_cuda(CUDA_HEADERS),
    includes = ["include"],
    visibility = ["//visibility:public"],
)

yali_library(
    name = "core",
    srcs = glob(
        ["*.cc"],
        exclude = ["no_cuda.cc"],
    ) + if_cuda(
        glob([
            "cuda/*.cc",
            "cuda/*.h",
        ]),
        otherwise = ["no_cuda.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":headers",
        "//base",
        "//bootstrap",
        "//ipc",
        "//kernels:host",
        "//kernels:plans",
        "//proto:setup",
        "//tools/build/deps:sodium",
    ] + if_cuda([
        "//ipc:cuda",
        "//kernels:cuda",
    ]),
)

yali_shared_library(
    name = "yali",
    core = ":core",
    plugins = ["//bootstrap/mpi:plugins"],
    headers = ":headers",
    version_script = "exports.map",
)
