load("//tools/build:defs.bzl", "yali_binary")

package(default_visibility = ["//tests:__subpackages__"])

exports_files(
    ["weighted_mean.cc"],
    visibility = ["//tests:__subpackages__"],
)

yali_binary(
    name = "weighted_mean",
    srcs = ["weighted_mean.cc"],
    copts = ["-std=c++17"],
    deps = ["//runtime:yali"],
)
