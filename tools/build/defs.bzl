"""The macros that Yali's BUILD files use."""

load("@yali_cuda//:found.bzl", "CUDA_ROOT")
load("@yali_gloo//:found.bzl", _GLOO_FOUND = "FOUND", _GLOO_FROM_SOURCE = "FROM_SOURCE")
load("@yali_mpich//:found.bzl", _MPICH_FOUND = "FOUND")
load("@yali_openmpi//:found.bzl", _OPENMPI_FOUND = "FOUND")
load(":cuda.bzl", "cuda_objects")
load(":flags.bzl", "if_flag")
load(":link.bzl", "links_in_folder", "symlink", "whole_archives")
load(":unity.bzl", "unity_sources")

def if_cuda(value, otherwise = []):
    return if_flag("cuda", value, otherwise) if CUDA_ROOT else otherwise

def if_gloo(value, otherwise = []):
    return value if _GLOO_FOUND else otherwise

def if_gloo_source(value, otherwise = []):
    return value if _GLOO_FROM_SOURCE else otherwise

def if_installed_gloo(value, otherwise = []):
    """For code that needs Gloo's collectives, which a build from Gloo's source leaves out."""
    return if_gloo_source(otherwise, otherwise = if_gloo(value, otherwise))

def if_openmpi(value, otherwise = []):
    return value if _OPENMPI_FOUND else otherwise

def if_mpich(value, otherwise = []):
    return value if _MPICH_FOUND else otherwise

_INCOMPATIBLE = [Label("@platforms//:incompatible")]

# For target_compatible_with: a host-only build skips the target, and whatever depends on it.
CUDA_ONLY = if_cuda([], otherwise = _INCOMPATIBLE)

# For target_compatible_with: a build under a sanitizer skips the target, and whatever depends on it.
NO_SANITIZER = if_flag("sanitizer", _INCOMPATIBLE)

# A fused multiply-add would make a reduction's bits depend on the processor.
_COPTS = ["-ffp-contract=off", "-Wall", "-Wextra"] + if_flag("werror", ["-Werror"])
_DEFINES = if_cuda(["YALI_WITH_CUDA=1"], otherwise = ["YALI_WITH_CUDA=0"])

def _dep(name):
    return Label("//tools/build/deps:" + name)

def _with_flags(rule, name, srcs = [], apart = [], copts = [], local_defines = [], **kwargs):
    if srcs:
        unity_sources(name = name + ".unity", srcs = srcs, apart = apart, tags = ["manual"], visibility = ["//visibility:private"])
        srcs = [name + ".unity"]
    rule(name = name, srcs = srcs, copts = _COPTS + copts, local_defines = _DEFINES + local_defines, **kwargs)

def yali_library(name, linkstatic = True, **kwargs):
    _with_flags(native.cc_library, name = name, linkstatic = linkstatic, **kwargs)

def yali_binary(name, **kwargs):
    _with_flags(native.cc_binary, name = name, **kwargs)

def yali_test(name, gpu = False, deps = [], tags = [], target_compatible_with = [], **kwargs):
    """A GoogleTest program. It gets GoogleTest's main() unless it has its own.

    Args:
      name: as for cc_test.
      gpu: whether it has cases for a GPU, so that tools/gpu-tests bundles it.
      deps: as for cc_test.
      tags: as for cc_test. "no-sanitizer" skips the test under --config=asan and --config=tsan.
      target_compatible_with: as for cc_test.
      **kwargs: passed to cc_test.
    """
    if "no-sanitizer" in tags:
        target_compatible_with = target_compatible_with + NO_SANITIZER
    _with_flags(
        native.cc_test,
        name = name,
        deps = deps + [_dep("gtest_main")],
        tags = tags + (["gpu"] if gpu else []),
        target_compatible_with = target_compatible_with,
        **kwargs
    )

def yali_fuzzer(name, linkopts = [], tags = [], **kwargs):
    """A libFuzzer program, for `tools/bazel run --config=fuzz`. Wildcards do not build it."""
    yali_binary(
        name = name,
        linkopts = linkopts + if_flag("fuzz", ["-fsanitize=fuzzer"]),
        tags = tags + ["manual"],
        testonly = kwargs.pop("testonly", True),
        **kwargs
    )

def cuda_library(name, srcs, hdrs = [], deps = [], copts = [], defines = [], local_defines = [], **kwargs):
    """A cc_library whose sources are .cu files and their private headers. `copts` are nvcc's."""
    deps = deps + [name + "_cudart"]
    compatible = CUDA_ONLY + kwargs.pop("target_compatible_with", [])

    # cudart is wrapped in a target of its own, because Bazel rejects a duplicate label if the caller lists cudart too.
    native.cc_library(name = name + "_cudart", hdrs = hdrs, deps = [_dep("cudart")], visibility = ["//visibility:private"])
    cuda_objects(
        name = name + "_objects",
        srcs = srcs,
        deps = deps,
        copts = if_flag("werror", ["-Werror=all-warnings"]) + copts,
        host_copts = _COPTS,
        defines = _DEFINES + defines + local_defines,
        tags = kwargs.get("tags"),
        target_compatible_with = compatible,
        testonly = kwargs.get("testonly"),
        visibility = ["//visibility:private"],
    )
    native.cc_library(
        name = name,
        srcs = [name + "_objects"],
        hdrs = hdrs,
        defines = defines,
        deps = deps,
        linkstatic = True,
        target_compatible_with = compatible,
        **kwargs
    )

def proto_library_cc(name, src, imports = [], **kwargs):
    """Generates and compiles the C++ classes of one .proto file, for protobuf's lite runtime.

    `imports` names the targets, in the same package, of the files that `src` imports. Target NAME must have NAME.proto.
    """
    stem = src.removesuffix(".proto")
    protoc = Label("@yali_protoc//:protoc")
    native.genrule(
        name = name + "_generated",
        srcs = [src] + [one + ".proto" for one in imports],
        outs = [stem + ".pb.cc", stem + ".pb.h"],
        cmd = "$(execpath %s) --proto_path=. --cpp_out=lite:$(BINDIR) $(execpath %s)" % (protoc, src),
        tools = [protoc],
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        copts = ["-w"],
        deps = [_dep("protobuf")] + imports,
        linkstatic = True,
        **kwargs
    )

def yali_shared_library(name, core, headers, version_script, plugins = [], visibility = ["//visibility:public"]):
    """Links libNAME.so.0 and libNAME.so, and makes NAME the library that programs depend on.

    Args:
      name: the library's name, without "lib".
      core: the library's code. It is linked in with all of its dependencies, and their symbols are hidden.
      headers: the public headers.
      version_script: lists the symbols to export.
      plugins: libraries that are loaded on demand. In runfiles, as in an install, they are in NAME/ beside the library.
      visibility: the visibility of all three targets.
    """
    soname = "lib%s.so.0" % name
    whole_archives(name = name + "_whole", library = core, visibility = ["//visibility:private"])
    native.cc_binary(
        name = soname,
        additional_linker_inputs = [version_script],
        linkopts = [
            "-Wl,-soname," + soname,
            "-Wl,--version-script=$(location %s)" % version_script,
            "-Wl,-z,defs",
            # The library's threads and fork handlers may outlive a dlclose().
            "-Wl,-z,nodelete",
        ],
        linkshared = True,
        deps = [name + "_whole"],
        visibility = visibility,
    )
    links_in_folder(name = name + "_plugins", folder = name, files = plugins, visibility = ["//visibility:private"])
    symlink(name = "lib%s.so" % name, target = soname, visibility = visibility)
    native.cc_library(
        name = name,
        srcs = [soname],
        data = [soname, name + "_plugins"],
        # Bazel adds the search paths for runfiles. This path lets an installed program in bin/ find the library in
        # lib/.
        linkopts = ["-Wl,-rpath,$$ORIGIN/../lib"],
        deps = [headers],
        visibility = visibility,
    )
