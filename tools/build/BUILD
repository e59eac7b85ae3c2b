# The build's flags. .bazelrc gives them their short names.
load(":flags.bzl", "bool_flag", "string_flag")

package(default_visibility = ["//visibility:public"])

exports_files([
    "count-cases.sh",
    "find-cuda",
    "run-bundle",
    "setup.sh",
    "tidy_cuda.h",
])

# Compute capabilities, separated by commas. The last also gets PTX.
string_flag(
    name = "cuda_archs",
    build_setting_default = "80,90",
)

bool_flag(
    name = "cuda",
    default = True,
)

bool_flag(name = "fuzz")

bool_flag(name = "sanitizer")

bool_flag(name = "unity")

bool_flag(name = "werror")
