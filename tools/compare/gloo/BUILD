load("//tools/build:defs.bzl", "NO_SANITIZER", "if_installed_gloo", "yali_binary")

package(default_visibility = ["//tests:__subpackages__"])

yali_binary(
    name = "time_gloo",
    srcs = ["time_gloo.cc"],
    target_compatible_with = NO_SANITIZER + if_installed_gloo(
        [],
        otherwise = ["@platforms//:incompatible"],
    ),
    deps = [
        "//runtime:yali",
        "//tools/build/deps:fmt",
        "//tools/build/deps:gloo",
    ],
)

sh_binary(
    name = "compare",
    srcs = ["compare.sh"],
    data = [
        ":time_gloo",
        "//tools/launch:yali-launch",
    ],
)
