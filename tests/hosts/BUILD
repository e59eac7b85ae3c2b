load("//tools/build:defs.bzl", "NO_SANITIZER", "if_installed_gloo", "yali_binary")

yali_binary(
    name = "load_nccl",
    testonly = True,
    srcs = ["load_nccl.cc"],
    target_compatible_with = NO_SANITIZER,
    deps = ["//runtime/multinode/net/nccl"],
)

sh_test(
    name = "real_nccl_test",
    srcs = ["real_nccl_test.sh"],
    data = [
        ":load_nccl",
        "//nccl:libnccl.so.2",
        "//tests/tools/build:harness.sh",
    ],
)

sh_test(
    name = "launchers_test",
    srcs = ["launchers_test.sh"],
    data = [
        "//examples:repair",
        "//tests/bootstrap:rank",
        "//tests/tools/build:harness.sh",
        "//tools/bench:yali-bench",
        "//tools/launch:yali-launch",
    ] + if_installed_gloo(["//tools/compare/gloo:compare"]),
    # It makes namespaces of its own.
    tags = ["no-sandbox"],
    target_compatible_with = NO_SANITIZER,
)
