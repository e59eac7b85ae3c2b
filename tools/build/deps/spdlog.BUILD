# Loggers and formatters. The file, colour and asynchronous sinks are left out.
cc_library(
    name = "spdlog",
    srcs = ["src/spdlog.cpp"],
    hdrs = glob(["include/spdlog/**/*.h"]),
    copts = ["-w"],
    defines = [
        "SPDLOG_COMPILED_LIB",
        "SPDLOG_DISABLE_DEFAULT_LOGGER",
        "SPDLOG_FMT_EXTERNAL",
    ],
    includes = ["include"],
    linkopts = ["-pthread"],
    visibility = ["//visibility:public"],
    deps = ["@yali_fmt//:fmt"],
)
