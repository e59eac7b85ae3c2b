load("//tools/build:defs.bzl", "yali_library")

yali_library(
    name = "run_program",
    testonly = True,
    srcs = ["run_program.cc"],
    hdrs = ["run_program.h"],
    data = ["//tools/launch:yali-launch"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//tools/common"],
)
