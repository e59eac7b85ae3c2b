# The licence notices that find-notices has found, grouped by the builds that link their libraries.
package(default_visibility = ["//visibility:public"])

CUDA = [
    "cuda-runtime.txt",
    "nvtx.txt",
]

filegroup(
    name = "common",
    srcs = glob(
        ["*.txt"],
        exclude = CUDA + ["gloo.txt"],
    ),
)

filegroup(
    name = "cuda",
    srcs = CUDA,
)

filegroup(
    name = "gloo",
    srcs = ["gloo.txt"],
)
