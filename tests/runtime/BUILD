load("//tools/build:defs.bzl", "yali_test")

yali_test(
    name = "runtime_test",
    timeout = "long",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    gpu = True,
    shard_count = 2,
    # Some cases make namespaces of their own.
    tags = ["no-sandbox"],
    deps = ["//tests/support"],
)
