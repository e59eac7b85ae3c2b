load("//tools/build:defs.bzl", "cuda_library", "if_cuda", "if_mpich", "if_openmpi", "yali_binary")

package(default_visibility = ["//tests:__subpackages__"])

FLAVOURS = if_openmpi(["openmpi"]) + if_mpich(["mpich"])

[
    yali_binary(
        name = "time_" + flavour,
        srcs = ["time_mpi.c"],
        deps = [
            "//runtime:yali",
            "//tools/build/deps:" + flavour,
        ],
    )
    for flavour in FLAVOURS
]

[
    yali_binary(
        name = "start_" + flavour,
        srcs = ["start_mpi.c"],
        deps = ["//tools/build/deps:" + flavour],
    )
    for flavour in FLAVOURS
]

yali_binary(
    name = "start_yali",
    srcs = ["start_yali.c"],
    deps = ["//runtime:yali"],
)

cuda_library(
    name = "time_floor_main",
    srcs = ["time_floor.cu"],
    deps = ["//runtime:headers"],
)

yali_binary(
    name = "time_floor",
    deps = [
        ":time_floor_main",
        "//runtime:yali",
    ],
)

cuda_library(
    name = "time_calls_main",
    srcs = ["time_calls.cu"],
    hdrs = [
        "add_norm.cuh",
        "call_timer.cuh",
    ],
    deps = [
        "//nccl:abi",
        "//runtime:headers",
        "//tools/common",
    ],
)

yali_binary(
    name = "time_calls",
    data = ["//nccl:libnccl.so.2"],
    linkopts = ["-ldl"],
    deps = [
        ":time_calls_main",
        "//runtime:yali",
    ],
)

filegroup(
    name = "programs",
    srcs = glob(["*.py"]),
    data = [":start_yali"] + if_cuda([":time_calls"]) + [
        ":%s_%s" % (program, flavour)
        for program in ("time", "start")
        for flavour in FLAVOURS
    ],
)
