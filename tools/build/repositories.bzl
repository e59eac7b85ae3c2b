"""Finds what the build needs on this machine: sources, programs, the CUDA Toolkit, MPI, Gloo and licence notices."""

_CACHE_VARIABLES = ["HOME", "XDG_CACHE_HOME", "YALI_CACHE"]

_ABSENT = """
cc_library(
    name = "%s",
    target_compatible_with = ["@platforms//:incompatible"],
    visibility = ["//visibility:public"],
)
"""

def _source_impl(ctx):
    ctx.report_progress("Getting the source package " + ctx.attr.package)
    result = ctx.execute([ctx.path(ctx.attr._fetch), ctx.attr.library, ctx.attr.package])
    if result.return_code != 0:
        fail(result.stderr)
    root = ctx.path(result.stdout.strip())
    for folder in ["src", "include"]:
        if root.get_child(folder).exists:
            ctx.symlink(root.get_child(folder), folder)
    ctx.symlink(ctx.attr.build_file, "BUILD")

# Distributions build their static archives without -fPIC, or not at all, so libyali.so needs the sources.
_source = repository_rule(
    _source_impl,
    attrs = {
        "build_file": attr.label(),
        "library": attr.string(),
        "package": attr.string(),
        "_fetch": attr.label(default = Label(":fetch-source")),
    },
    environ = _CACHE_VARIABLES + ["YALI_SOURCES"],
    local = True,
)

def _protoc_impl(ctx):
    # Prefer /usr/bin/protoc to the PATH. It matches the distribution's source package, and a protoc from conda or pip
    # may not.
    for protoc in [ctx.os.environ.get("PROTOC"), "/usr/bin/protoc", ctx.which("protoc")]:
        if protoc and ctx.path(protoc).exists:
            ctx.symlink(protoc, "protoc")
            ctx.file("BUILD", 'exports_files(["protoc"])\n')
            return
    fail("protoc is missing. Install protobuf-compiler, or name it in PROTOC.")

_protoc = repository_rule(_protoc_impl, environ = ["PATH", "PROTOC"], local = True)

def _first_existing(ctx, paths):
    found = [path for path in paths if ctx.path(path).exists]
    if not found:
        fail("The CUDA Toolkit is incomplete: it has none of " + ", ".join(paths))
    return ctx.path(found[0])

def _cuda_impl(ctx):
    root = ctx.execute([ctx.path(ctx.attr._find)]).stdout.strip()
    include = ""
    version = ""
    archs = []
    if root:
        target = "%s/targets/%s-linux" % (root, ctx.execute(["uname", "-m"]).stdout.strip())
        include = str(_first_existing(ctx, [at + "/include/cuda.h" for at in [root, target]]).dirname)
        ctx.symlink(include, "include")

        # Watching the header reruns this rule when the toolkit is upgraded. Bazel 7.0 has no ctx.watch.
        if hasattr(ctx, "watch"):
            ctx.watch(include + "/cuda.h")
        folders = [root + "/lib64", root + "/lib", target + "/lib"]
        ctx.symlink(_first_existing(ctx, [at + "/libcudart_static.a" for at in folders]), "libcudart_static.a")
        ctx.symlink(ctx.attr._build_file, "BUILD")
        version = ctx.execute([root + "/bin/nvcc", "--version"]).stdout.strip().split("\n")[-1]
        codes = ctx.execute([root + "/bin/nvcc", "--list-gpu-code"]).stdout.split("\n")
        archs = [arch for arch in ["80", "90", "100", "120"] if "sm_" + arch in codes]
    else:
        ctx.file("BUILD", _ABSENT % "cudart")
    found = {"CUDA_ARCHS": archs, "CUDA_INCLUDE": include, "CUDA_ROOT": root, "CUDA_VERSION": version}
    ctx.file("found.bzl", "".join(["%s = %r\n" % pair for pair in found.items()]))

_cuda = repository_rule(
    _cuda_impl,
    attrs = {
        "_build_file": attr.label(default = Label("//tools/build/deps:cuda.BUILD")),
        "_find": attr.label(default = Label(":find-cuda")),
    },
    environ = _CACHE_VARIABLES + ["CUDA_HOME", "PATH", "YALI_FOUND"],
    local = True,
)

_MPI = """
cc_library(
    name = "mpi",
    hdrs = {headers},
    defines = ["MPICH_SKIP_MPICXX", "OMPI_SKIP_MPICXX"],
    includes = ["include"],
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _probe_mpi(ctx, mpicc):
    """Returns the headers and link flags of the MPI behind a compiler wrapper, or None if it is another flavour."""
    ctx.file("probe.c", "#include <mpi.h>\n#ifndef %s\n#error\n#endif\n" % ctx.attr.macro)
    included = ctx.execute([mpicc, "-M", "probe.c"])
    shown = ctx.execute([mpicc, "-show"])
    if included.return_code != 0 or shown.return_code != 0:
        return None
    files = included.stdout.replace("\n", " ").split(" ")
    folder = [file for file in files if file.endswith("/mpi.h")][0].removesuffix("mpi.h")
    return struct(
        folder = folder,
        headers = depset([file[len(folder):] for file in files if file.startswith(folder + "mpi")]).to_list(),
        linkopts = [word for word in shown.stdout.strip().split(" ") if word.startswith(("-L", "-l", "-Wl,"))],
    )

def _mpi_impl(ctx):
    mpi = None
    for name in ["mpicc." + ctx.attr.flavour, "mpicc"]:
        if not mpi and ctx.which(name):
            mpi = _probe_mpi(ctx, ctx.which(name))
    if mpi:
        for header in mpi.headers:
            ctx.symlink(mpi.folder + header, "include/" + header)
        ctx.file("BUILD", _MPI.format(headers = ["include/" + each for each in mpi.headers], linkopts = mpi.linkopts))
    else:
        ctx.file("BUILD", _ABSENT % "mpi")
    ctx.file("found.bzl", "FOUND = %r\n" % bool(mpi))

_mpi = repository_rule(
    _mpi_impl,
    attrs = {"flavour": attr.string(), "macro": attr.string(doc = "Defined by this flavour's mpi.h alone.")},
    environ = ["PATH", "YALI_FOUND"],
    local = True,
)

_INSTALLED_GLOO = """
cc_library(
    name = "gloo",
    linkopts = ["-lgloo"],
    visibility = ["//visibility:public"],
)
"""

def _gloo_impl(ctx):
    source = ctx.os.environ.get("YALI_SOURCES", "") + "/gloo/gloo"
    from_source = bool(ctx.os.environ.get("YALI_SOURCES")) and ctx.path(source).exists
    installed = [at for at in ["/usr/local/include", "/usr/include"] if ctx.path(at + "/gloo/transport/tcp/device.h").exists]
    if from_source:
        ctx.symlink(source, "gloo")
        ctx.symlink(ctx.attr._build_file, "BUILD")
    else:
        ctx.file("BUILD", _INSTALLED_GLOO)
    ctx.file("found.bzl", "FOUND = %r\nFROM_SOURCE = %r\n" % (from_source or bool(installed), from_source))

# Gloo is compiled into the plug-in if YALI_SOURCES holds its source. Otherwise the plug-in uses the system's libgloo.
_gloo = repository_rule(
    _gloo_impl,
    attrs = {"_build_file": attr.label(default = Label("//tools/build/deps:gloo.BUILD"))},
    environ = ["YALI_FOUND", "YALI_SOURCES"],
    local = True,
)

def _notices_impl(ctx):
    result = ctx.execute([ctx.path(ctx.attr._find)])
    if result.return_code != 0:
        fail(result.stderr)
    for line in result.stdout.splitlines():
        name, _, path = line.partition(" ")

        # An empty file tells the installer that the library's package has no notice.
        ctx.file(name + ".txt", ctx.read(path) if path else "", executable = False, legacy_utf8 = False)
    ctx.symlink(ctx.attr._build_file, "BUILD")

_notices = repository_rule(
    _notices_impl,
    attrs = {
        "_build_file": attr.label(default = Label("//tools/build/deps:notices.BUILD")),
        "_find": attr.label(default = Label(":find-notices")),
    },
    environ = _CACHE_VARIABLES + ["CC", "CUDA_HOME", "PATH", "YALI_FOUND", "YALI_SOURCES"],
    local = True,
)

def yali_repositories():
    """Declares the repositories behind //tools/build/deps."""
    for library, package in {"fmt": "fmtlib", "libuv": "libuv1", "protobuf": "protobuf", "spdlog": "spdlog"}.items():
        build_file = Label("//tools/build/deps:%s.BUILD" % library)
        _source(name = "yali_" + library, library = library, package = package, build_file = build_file)
    _protoc(name = "yali_protoc")
    _cuda(name = "yali_cuda")
    _gloo(name = "yali_gloo")
    _notices(name = "yali_notices")
    _mpi(name = "yali_openmpi", flavour = "openmpi", macro = "OPEN_MPI")
    _mpi(name = "yali_mpich", flavour = "mpich", macro = "MPICH_VERSION")
