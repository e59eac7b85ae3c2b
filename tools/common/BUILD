load("//tools/build:defs.bzl", "if_cuda", "yali_library")

REFERENCE = [
    "elements.h",
    "reference.cc",
    "reference.h",
]

# The library's own tests check it against this too.
yali_library(
    name = "reference",
    srcs = REFERENCE,
    hdrs = [name for name in REFERENCE if name.endswith(".h")],
    visibility = ["//tests:__subpackages__"],
    deps = ["//runtime:headers"],
)

# What yali-bench and yali-doctor share. It knows the library only by its public API.
yali_library(
    name = "common",
    srcs = glob(
        ["*.cc"],
        exclude = REFERENCE,
    ),
    hdrs = glob(
        ["*.h"],
        exclude = REFERENCE,
    ),
    apart = ["pattern.cc"],
    visibility = [
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":reference",
        "//runtime:headers",
        "//tools/build/deps:cli11",
        "//tools/build/deps:fmt",
        "//tools/build/deps:json",
    ] + if_cuda(["//tools/build/deps:cudart"]),
)
