load("//tools/build:defs.bzl", "cuda_library", "if_cuda", "if_openmpi", "yali_test")

cuda_library(
    name = "kernels",
    testonly = True,
    srcs = ["kernels.cu"],
    hdrs = [
        "kernels.h",
        "transfers.h",
    ],
    deps = ["//runtime:headers"],
)

yali_test(
    name = "device_api_test",
    size = "medium",
    srcs = [
        "host_test.cc",
        "transfers.h",
    ] + if_cuda([
        "examples_test.cc",
        "kernels_test.cc",
    ]),
    data = if_cuda([
        "//examples/device_api:all_reduce_rms_norm",
        "//examples/device_api:halo_exchange",
        "//examples/device_api:put_bench",
    ]),
    gpu = True,
    local_defines = if_openmpi(
        ["YALI_WITH_OPENMPI=1"],
        otherwise = ["YALI_WITH_OPENMPI=0"],
    ),
    deps = [
        "//tests/support",
    ] + if_cuda([
        ":kernels",
        "//tests/tools:run_program",
    ]),
)
