load("//tools/build:defs.bzl", "NO_SANITIZER")

sh_test(
    name = "compare_test",
    srcs = ["compare_test.sh"],
    data = [
        "//tests/tools/build:harness.sh",
        "//tools/compare:programs",
        "//tools/launch:yali-launch",
    ],
    target_compatible_with = NO_SANITIZER,
)
