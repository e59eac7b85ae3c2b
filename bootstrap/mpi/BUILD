load("//tools/build:defs.bzl", "if_mpich", "if_openmpi", "yali_binary", "yali_library")

package(default_visibility = ["//:__subpackages__"])

FLAVOURS = if_openmpi(["openmpi"]) + if_mpich(["mpich"])

yali_library(
    name = "interface",
    hdrs = ["plugin.h"],
    visibility = ["//bootstrap:__pkg__"],
)

[
    yali_binary(
        name = "libyali-mpi-%s.so" % flavour,
        srcs = ["plugin.cc"],
        linkshared = True,
        deps = [
            ":interface",
            "//tools/build/deps:" + flavour,
        ],
    )
    for flavour in FLAVOURS
]

filegroup(
    name = "plugins",
    srcs = ["libyali-mpi-%s.so" % flavour for flavour in FLAVOURS],
)
