load("//tools/build:defs.bzl", "yali_library", "yali_test")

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

yali_test(
    name = "bootstrap_test",
    srcs = [
        "backends_test.cc",
        "job.cc",
        "job.h",
    ],
    deps = [
        ":conformance",
        ":variables",
        "//bootstrap",
    ],
)
