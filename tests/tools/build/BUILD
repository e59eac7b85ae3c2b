load("//tools/build:defs.bzl", "NO_SANITIZER", "yali_library")
load(":entries.bzl", "compile_commands_entries")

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
        "//tools/build:fetch-source",
        "//tools/build:find-cuda",
        "//tools/build:setup.sh",
        "//tools/build:versions.sh",
    ],
    target_compatible_with = NO_SANITIZER,
)

# Only the aspect reads this target, so the build never has to compile it.
yali_library(
    name = "sample",
    srcs = ["sample.cc"],
    local_defines = ["SAMPLE_NUMBER=7"],
    tags = ["manual"],
    deps = ["//tools/build/deps:fmt"],
)

compile_commands_entries(
    name = "sample_entries",
    target = ":sample",
)

sh_test(
    name = "compile_commands_test",
    size = "small",
    srcs = ["compile_commands_test.sh"],
    data = [
        "harness.sh",
        "sample.cc",
        ":sample_entries",
        "//tools/build:compile_commands.py",
    ],
    target_compatible_with = NO_SANITIZER,
)
