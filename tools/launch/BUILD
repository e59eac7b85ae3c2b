load("//tools/build:defs.bzl", "yali_binary", "yali_library")

# The parts that start no process, which tests also call directly.
yali_library(
    name = "logic",
    srcs = [
        "lines.cc",
        "placement.cc",
    ],
    hdrs = [
        "lines.h",
        "placement.h",
        "text.h",
    ],
    visibility = ["//tests/tools/launch:__pkg__"],
    deps = ["//base"],
)

yali_binary(
    name = "yali-launch",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "lines.*",
            "placement.*",
            "text.h",
        ],
    ),
    visibility = ["//visibility:public"],
    deps = [
        ":logic",
        "//base",
        "//bootstrap",
        "//proto:launch",
        "//runtime:headers",
        "//tools/build/deps:cli11",
        "//tools/build/deps:libuv",
    ],
)
