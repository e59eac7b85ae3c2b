load("//tools/build:defs.bzl", "yali_library")

yali_library(
    name = "base",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-ldl"],
    visibility = ["//visibility:public"],
    deps = [
        "//tools/build/deps:fmt",
        "//tools/build/deps:spdlog",
    ],
)
