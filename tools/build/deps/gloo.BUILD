# Gloo's TCP transport, which is all that the plug-in calls.
cc_library(
    name = "gloo",
    srcs = [
        "gloo/common/linux.cc",
        "gloo/common/logging.cc",
    ] + glob([
        "gloo/transport/*.cc",
        "gloo/transport/tcp/*.cc",
    ]),
    hdrs = glob([
        "gloo/common/*.h",
        "gloo/transport/*.h",
        "gloo/transport/tcp/*.h",
    ]),
    copts = ["-w"],
    includes = ["."],
    linkopts = ["-pthread"],
    visibility = ["//visibility:public"],
)
