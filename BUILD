exports_files([
    ".clang-tidy",
    "tools/bazel",
])

alias(
    name = "demo",
    actual = "//tools/demo",
)

alias(
    name = "install",
    actual = "//tools/install",
)
