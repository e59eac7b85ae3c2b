load("//tools/build:defs.bzl", "proto_library_cc")

package(default_visibility = [
    "//bootstrap:__pkg__",
    "//tests:__subpackages__",
])

proto_library_cc(
    name = "wire",
    src = "wire.proto",
)
