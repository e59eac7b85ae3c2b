load("//tools/build:defs.bzl", "cuda_library", "yali_library")

package(default_visibility = [
    "//runtime:__subpackages__",
    "//tests:__subpackages__",
])

yali_library(
    name = "plans",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
)

yali_library(
    name = "host",
    srcs = glob(["host/*.cc"]),
    hdrs = glob(["host/*.h"]),
    apart = ["crew.cc"],
    # Lets the compiler vectorise loops that choose between floating-point values. No result changes.
    copts = ["-fno-trapping-math"],
    deps = [":plans"],
)

cuda_library(
    name = "cuda",
    srcs = glob([
        "cuda/*.cu",
        "cuda/*.cuh",
    ]),
    hdrs = glob(["cuda/*.h"]),
    deps = [":plans"],
)
