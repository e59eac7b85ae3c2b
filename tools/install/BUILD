load("//tools/build:defs.bzl", "if_cuda", "if_gloo")
load(":headers.bzl", "headers_of")

headers_of(
    name = "headers",
    library = "//runtime:headers",
)

sh_binary(
    name = "install",
    srcs = ["install.sh"],
    data = [
        "YaliConfig.cmake.in",
        "YaliConfigVersion.cmake.in",
        "yali.BUILD",
        "yali.pc.in",
        ":headers",
        "//nccl:libnccl.so.2",
        "//runtime:libyali.so.0",
        "//runtime/multinode/net/gloo:plugin",
        "//tools/bench:yali-bench",
        "//tools/doctor:yali-doctor",
        "//tools/launch:yali-launch",
        "//tools/status:yali-status",
        "@yali_notices//:common",
    ] + if_gloo(["@yali_notices//:gloo"]) + if_cuda(["@yali_notices//:cuda"]),
    visibility = [
        "//:__pkg__",
        "//tests/install:__pkg__",
        "//tests/nccl:__pkg__",
    ],
)
