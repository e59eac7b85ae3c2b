load("//tools/build:defs.bzl", "yali_test")

yali_test(
    name = "ipc_test",
    size = "small",
    srcs = glob(["*.cc"]),
    deps = ["//ipc"],
)
