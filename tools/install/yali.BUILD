# Makes an installed Yali a Bazel repository.
cc_library(
    name = "yali",
    srcs = ["libyali.so.0"],
    hdrs = glob(["include/yali/*"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)

exports_files(glob(["bin/*"]))
