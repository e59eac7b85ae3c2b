load("//tools/build:defs.bzl", "yali_library")

yali_library(
    name = "bootstrap",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    data = ["//bootstrap/mpi:plugins"],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
    visibility = [
        "//ipc:__subpackages__",
        "//runtime:__subpackages__",
        "//tests:__subpackages__",
        "//tools/launch:__pkg__",
    ],
    deps = [
        "//base",
        "//bootstrap/mpi:interface",
        "//proto:wire",
        "//tools/build/deps:libuv",
        "//tools/build/deps:sodium",
    ],
)
