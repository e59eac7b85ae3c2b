load("//tools/build:defs.bzl", "if_mpich", "if_openmpi", "yali_binary", "yali_library", "yali_test")

MPI_FLAVOURS = if_openmpi(["openmpi"]) + if_mpich(["mpich"])

yali_library(
    name = "variables",
    testonly = True,
    hdrs = ["variables.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//base"],
)

yali_library(
    name = "conformance",
    testonly = True,
    srcs = ["conformance.cc"],
    hdrs = ["conformance.h"],
    deps = ["//bootstrap"],
)

yali_library(
    name = "job",
    testonly = True,
    srcs = [
        "job.cc",
        "namespaces.cc",
    ],
    hdrs = [
        "job.h",
        "namespaces.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":variables",
        "//bootstrap",
        "//tools/build/deps:gtest",
    ],
)

yali_test(
    name = "bootstrap_test",
    srcs = [
        "backends_test.cc",
        "guest_test.cc",
        "launchers_test.cc",
        "links_test.cc",
        "namespaces_test.cc",
        "starting_test.cc",
    ],
    # Most of its time is spent waiting for time-outs.
    shard_count = 2,
    # The sandbox has only one user.
    tags = ["no-sandbox"],
    deps = [
        ":conformance",
        ":job",
        ":variables",
        "//bootstrap",
    ],
)

yali_binary(
    name = "scale",
    testonly = True,
    srcs = ["scale.cc"],
    deps = [
        ":variables",
        "//bootstrap",
    ],
)

yali_binary(
    name = "mpi_conformance",
    testonly = True,
    srcs = ["mpi_conformance.cc"],
    deps = [
        ":conformance",
        "//bootstrap",
    ],
)

yali_library(
    name = "checked_sum",
    testonly = True,
    hdrs = ["checked_sum.h"],
    deps = ["//runtime:yali"],
)

yali_binary(
    name = "rank",
    testonly = True,
    srcs = ["rank.cc"],
    visibility = ["//tests/hosts:__pkg__"],
    deps = [":checked_sum"],
)

[
    yali_binary(
        name = "rank_with_" + flavour,
        testonly = True,
        srcs = ["rank_with_mpi.cc"],
        deps = [
            ":checked_sum",
            "//tools/build/deps:" + flavour,
        ],
    )
    for flavour in MPI_FLAVOURS
]

# The MPIs leak and race on their own account.
yali_test(
    name = "real_launchers_test",
    srcs = ["real_launchers_test.cc"],
    data = [
        ":mpi_conformance",
        ":rank",
    ] + [":rank_with_" + flavour for flavour in MPI_FLAVOURS],
    tags = ["no-sanitizer"],
    deps = ["//tests/tools:run_program"],
)
