load("//tools/build:defs.bzl", "NO_SANITIZER", "yali_binary")

sh_test(
    name = "install_test",
    srcs = ["install_test.sh"],
    data = [
        "CMakeLists.txt",
        "outside.c",
        "//examples/cpp:weighted_mean.cc",
        "//tests/tools/build:harness.sh",
        "//tools/install",
    ],
    target_compatible_with = NO_SANITIZER,
)

# Here so that clang-tidy sees it. The test builds it against the install.
yali_binary(
    name = "outside",
    testonly = True,
    srcs = ["outside.c"],
    deps = ["//runtime:yali"],
)
