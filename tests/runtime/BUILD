load("//tools/build:defs.bzl", "yali_test")

yali_test(
    name = "runtime_test",
    size = "medium",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    gpu = True,
    shard_count = 2,
    deps = ["//tests/support"],
)
