load("//tools/build:defs.bzl", "if_cuda", "yali_library")

package(default_visibility = ["//tests:__subpackages__"])

yali_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.cc"]) + ["//tests/bootstrap:job.cc"],
    hdrs = glob(["*.h"]) + ["//tests/bootstrap:job.h"],
    deps = [
        "//runtime:core",
        "//tests/bootstrap:variables",
        "//tools/build/deps:gtest",
        "//tools/common:reference",
    ] + if_cuda(["//tools/build/deps:cudart"]),
)
