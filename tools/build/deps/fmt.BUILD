cc_library(
    name = "fmt",
    srcs = ["src/format.cc"],
    hdrs = glob(["include/fmt/*.h"]),
    copts = ["-w"],
    includes = ["include"],
    visibility = ["//visibility:public"],
)
