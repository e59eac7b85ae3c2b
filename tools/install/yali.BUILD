# Makes an installed Yali a Bazel repository. See docs/building.md in Yali's source.
cc_library(
    name = "yali",
    srcs = ["libyali.so.0"],
    hdrs = glob(["include/yali/*"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)

exports_files(glob(["bin/*"]))
