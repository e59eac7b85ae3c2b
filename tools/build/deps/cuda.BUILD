cc_library(
    name = "cudart",
    srcs = ["libcudart_static.a"],
    hdrs = glob(
        [
            "include/*.h",
            "include/*.hpp",
            "include/cccl/nv/**",
            "include/crt/**",
            "include/nv/**",
            "include/nvtx3/**",
        ],
        allow_empty = True,
    ),
    includes = [
        "include",
        "include/cccl",
    ],
    linkopts = [
        "-ldl",
        "-lrt",
        "-pthread",
    ],
    visibility = ["//visibility:public"],
)
