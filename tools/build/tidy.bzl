"""Runs clang-tidy on each C, C++ and CUDA source of a target, with the flags that compile it."""

load("@yali_cuda//:found.bzl", "CUDA_INCLUDE", "CUDA_ROOT")

# Older releases cannot parse CUDA 13, and spend most of their time in system headers.
_CLANG_TIDY = "clang-tidy-22"

# Clang's device pass parses host code too, so it misses only the `#else` of an `#ifdef __CUDA_ARCH__`.
_CUDA_FLAGS = [
    "-xcuda",
    "-std=c++20",
    "--cuda-device-only",
    "--cuda-gpu-arch=sm_90",
    "--cuda-path=" + CUDA_ROOT,
    "-nocudalib",
    # Without a version that it knows, Clang lowers <<<>>> to a call that CUDA no longer has.
    "-Xclang=-target-sdk-version=12.5",
    "-isystem%s/cccl" % CUDA_INCLUDE,
]

def _language_flags(ctx, source):
    if source.extension == "cu":
        return _CUDA_FLAGS + ["-include", ctx.file._cuda_shim.path] + [flag for flag in ctx.rule.attr.copts if flag.startswith("-D")]
    return ctx.rule.attr.copts + (ctx.fragments.cpp.conlyopts if source.extension == "c" else ctx.fragments.cpp.cxxopts)

def _tidy_impl(target, ctx):
    files = getattr(ctx.rule.files, "srcs", [])
    sources = [file for file in files if file.is_source and file.extension in ["c", "cc", "cu"]]

    # An alias in //tools/build/deps leads here with third-party code.
    if not sources or target.label.workspace_name or not hasattr(ctx.rule.attr, "copts"):
        return []
    deps = [target] + ctx.rule.attr.deps + getattr(ctx.rule.attr, "implementation_deps", [])
    context = cc_common.merge_compilation_contexts(
        compilation_contexts = [dep[CcInfo].compilation_context for dep in deps if CcInfo in dep],
    )
    defines = ctx.rule.attr.defines + getattr(ctx.rule.attr, "local_defines", [])
    headers = [file for file in files if file not in sources]

    stamps = []
    for source in sources:
        stamp = ctx.actions.declare_file("_tidy/%s/%s.clean" % (target.label.name, source.short_path))
        args = ctx.actions.args()
        args.add_all([stamp, "--quiet", "--config-file=" + ctx.file._config.path])
        if source.extension == "cu":
            # It takes any two asm statements for the same.
            args.add("--checks=-bugprone-branch-clone")
        args.add_all([source, "--"])
        args.add_all(_language_flags(ctx, source))

        # Warnings are the compiler's business.
        args.add("-w")
        args.add_all(depset(defines, transitive = [context.defines]), format_each = "-D%s")
        args.add_all(depset(["."], transitive = [context.quote_includes]), before_each = "-iquote")
        args.add_all(context.includes, before_each = "-I")

        # Bazel passes Yali's public headers as system headers, on which nothing would be reported.
        for path in context.system_includes.to_list():
            args.add("-I" if path == "runtime/include" else "-isystem", path)
        ctx.actions.run_shell(
            command = 'stamp=$1; shift; %s "$@" && touch "$stamp"' % _CLANG_TIDY,
            arguments = [args],
            inputs = depset([source, ctx.file._config, ctx.file._cuda_shim] + headers, transitive = [context.headers]),
            outputs = [stamp],
            use_default_shell_env = True,
            mnemonic = "ClangTidy",
            progress_message = "Checking " + source.short_path,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(tidy = stamps)]

tidy = aspect(
    _tidy_impl,
    attrs = {
        "_config": attr.label(default = Label("//:.clang-tidy"), allow_single_file = True),
        "_cuda_shim": attr.label(default = Label(":tidy_cuda.h"), allow_single_file = True),
    },
    fragments = ["cpp"],
)
