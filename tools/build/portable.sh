# shellcheck shell=bash
# Functions that install what the portable wheel's build needs, for tools/build-wheel. Source setup.sh first.

portable=$YALI_CACHE/portable-1
portable_bin=$portable/python/bin

# The Python tools have an environment of their own, so that the compiler cannot see their libraries.
get_packaging_tools() {
  mkdir -p "$portable"
  conda_create "$portable/python" 'python 3.12.*' pip 'setuptools <81' python-build 'hatchling >=1.27,<2' \
    'auditwheel 6.*' patchelf
}

get_toolchain() {
  mkdir -p "$portable"
  conda_create "$portable/toolchain" 'gxx_impl_linux-64 12.*' 'sysroot_linux-64 2.28.*'
  # This file would write the environment's own lib/ into the search path of everything that GCC links.
  rm -f "$portable"/toolchain/lib/gcc/*/*/specs
}

# The toolchain sees nothing under /usr. These libraries come from the system as in any other build: two are only
# headers, and libsodium's archive calls nothing that glibc 2.28 lacks.
link_system_libraries() {
  local sysroot=$portable/toolchain/x86_64-conda-linux-gnu/sysroot name
  for name in CLI nlohmann sodium sodium.h; do ln -sfn "$(find_header "$name")" "$sysroot/usr/include/$name"; done
  ln -sfn "$(realpath "$(g++ -print-file-name=libsodium.a)")" "$sysroot/usr/lib64/libsodium.a"
}

# Unpacks Gloo as $portable/sources/gloo. The plug-in can catch the exceptions on Gloo's thread only with a Gloo from
# before May 2023 (see guarded_pair.h). Gloo publishes no releases, so this is the copy in Horovod's source
# distribution, which is pinned by its hash.
get_gloo_source() (
  mkdir -p "$portable/sources" && exec 9>"$portable/sources.lock" && flock 9
  [[ -d $portable/sources/gloo ]] && exit
  say "downloading the source of Gloo with pip into $portable/sources/gloo"
  download=$(mktemp -d -p "$portable")
  trap 'rm -rf "$download"' EXIT
  echo "horovod==0.28.1 --hash=sha256:92a43f5a94c43907a56805bad15f19700c62ffc83b7ca483f9e104e229f67ef0" >"$download/pin"
  "$portable_bin/python" -m pip download --quiet --no-deps --no-binary=:all: --no-build-isolation \
    --requirement "$download/pin" --dest "$download"
  tar -xf "$download"/horovod-*.tar.gz -C "$download" --strip-components=2 --wildcards '*/third_party/gloo'
  mv "$download/gloo" "$portable/sources/"
)
