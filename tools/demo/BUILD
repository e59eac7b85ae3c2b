sh_binary(
    name = "demo",
    srcs = ["demo.sh"],
    data = [
        "//tools/bench:yali-bench",
        "//tools/launch:yali-launch",
    ],
    visibility = ["//visibility:public"],
)
