load("//tools/build:defs.bzl", "yali_test")

yali_test(
    name = "settings_test",
    size = "small",
    srcs = ["settings_test.cc"],
    deps = [
        "//base",
        "//tests/bootstrap:variables",
    ],
)
