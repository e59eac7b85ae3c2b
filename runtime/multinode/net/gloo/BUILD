load("//tools/build:defs.bzl", "if_gloo", "if_gloo_source", "yali_binary", "yali_library")

package(default_visibility = ["//:__subpackages__"])

NAMES = if_gloo(["libyali-gloo.so"])

yali_library(
    name = "interface",
    hdrs = ["plugin.h"],
    visibility = [
        "//runtime/multinode/net:__pkg__",
        "//tests/runtime/multinode:__pkg__",
    ],
)

yali_library(
    name = "missing_headers",
    hdrs = ["include/gloo/common/memory.h"],
    includes = ["include"],
    visibility = ["//visibility:private"],
)

[
    yali_binary(
        name = name,
        srcs = [
            "guarded_pair.h",
            "plugin.cc",
        ],
        additional_linker_inputs = ["exports.map"],
        linkopts = [
            "-Wl,--version-script=$(location exports.map)",
            "-Wl,-z,defs",
        ],
        linkshared = True,
        deps = [
            ":interface",
            "//tools/build/deps:gloo",
        ] + if_gloo_source(
            [],
            otherwise = [":missing_headers"],
        ),
    )
    for name in NAMES
]

filegroup(
    name = "plugin",
    srcs = NAMES,
)
