load("//tools/build:defs.bzl", "CUDA_ONLY", "yali_library")

package(default_visibility = [
    "//runtime:__subpackages__",
    "//tests:__subpackages__",
])

yali_library(
    name = "ipc",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//base",
        "//bootstrap",
        "//proto:setup",
    ],
)

yali_library(
    name = "cuda",
    srcs = glob(["cuda/*.cc"]),
    hdrs = glob(["cuda/*.h"]),
    target_compatible_with = CUDA_ONLY,
    deps = [
        ":ipc",
        "//tools/build/deps:cudart",
    ],
)
