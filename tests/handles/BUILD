load("//tools/build:defs.bzl", "if_cuda", "yali_test")

yali_test(
    name = "handles_test",
    size = "medium",
    srcs = [
        "reducing.h",
        "registration_test.cc",
    ] + if_cuda(["gpu_registration_test.cc"]),
    gpu = True,
    deps = ["//tests/support"],
)
