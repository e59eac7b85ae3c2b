load("//tools/build:defs.bzl", "NO_SANITIZER")

exports_files(["harness.sh"])

sh_test(
    name = "runner_test",
    size = "small",
    srcs = ["runner_test.sh"],
    data = [
        "harness.sh",
        "//tools/build:count-cases.sh",
        "//tools/build:run-bundle",
    ],
    target_compatible_with = NO_SANITIZER,
)

sh_test(
    name = "wrapper_test",
    size = "small",
    srcs = ["wrapper_test.sh"],
    data = [
        "harness.sh",
        "//:tools/bazel",
        "//tools/build:find-cuda",
        "//tools/build:setup.sh",
    ],
    target_compatible_with = NO_SANITIZER,
)
