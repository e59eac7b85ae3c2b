# Declares the build's command-line flags, to which .bazelrc gives short names, and exports the scripts that tests use.
load(":flags.bzl", "bool_flag", "string_flag")

package(default_visibility = ["//visibility:public"])

exports_files([
    "compile_commands.py",
    "count-cases.sh",
    "fetch-source",
    "find-cuda",
    "run-bundle",
    "setup.sh",
    "tidy_cuda.h",
    "versions.sh",
])

# Compute capabilities, separated by commas. The last one also gets PTX, so that the kernels run on later GPUs. The
# default is those of 80, 90, 100 and 120 that the CUDA Toolkit has.
string_flag(
    name = "cuda_archs",
    build_setting_default = "",
)

bool_flag(
    name = "cuda",
    default = True,
)

bool_flag(name = "fuzz")

bool_flag(name = "sanitizer")

bool_flag(name = "unity")

bool_flag(name = "werror")
