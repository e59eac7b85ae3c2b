# Every third-party library, under the one label that the rest of the tree uses.
load("@yali_openmpi//:found.bzl", OPENMPI_FOUND = "FOUND")
load("//tools/build:defs.bzl", "CUDA_ONLY")

package(default_visibility = ["//:__subpackages__"])

[
    alias(
        name = library,
        actual = "@yali_%s//:%s" % (library, library),
    )
    for library in [
        "fmt",
        "gloo",
        "libuv",
        "protobuf",
        "spdlog",
    ]
]

# <cuda_runtime.h>, <cuda.h> and the static runtime. The driver is never linked.
cc_library(
    name = "cudart",
    target_compatible_with = CUDA_ONLY,
    deps = ["@yali_cuda//:cudart"],
)

alias(
    name = "openmpi",
    actual = "@yali_openmpi//:mpi",
)

alias(
    name = "mpich",
    actual = "@yali_mpich//:mpi",
)

# Open MPI if it was found and otherwise MPICH, for a program that works with either.
alias(
    name = "mpi",
    actual = ":openmpi" if OPENMPI_FOUND else ":mpich",
)

# The remaining libraries come prebuilt from the system's packages.
cc_library(
    name = "sodium",
    linkopts = ["-l:libsodium.a"],
)

cc_library(
    name = "gtest",
    testonly = True,
    linkopts = [
        "-lgtest",
        "-pthread",
    ],
)

cc_library(
    name = "gtest_main",
    testonly = True,
    linkopts = ["-lgtest_main"],
    deps = [":gtest"],
)

cc_library(name = "cli11")

cc_library(name = "json")
