#!/usr/bin/env bash
# Copies the programs, headers, library, package files and licence notices from the runfiles into a prefix, which can
# then be moved.
set -euo pipefail
shopt -s nullglob
umask 022

usage="usage: tools/bazel run //:install -- PREFIX"
case $#:${1:-} in
  1:-h | 1:--help) echo "$usage" && exit ;;
  1:[!-]*) ;;
  *) echo "$usage" >&2 && exit 2 ;;
esac
prefix=$1
[[ $prefix == /* ]] || prefix=${BUILD_WORKING_DIRECTORY:-$PWD}/$prefix
prefix=$(realpath -m "$prefix")

for folder in bin include/yali lib lib/bazel/yali/{bin,include} lib/cmake/Yali lib/pkgconfig share/licenses/yali; do
  if ! mkdir -p "$prefix/$folder" || [[ ! -w $prefix/$folder ]]; then
    echo "cannot write to $prefix/$folder. Install into a folder of your own, and copy that with sudo cp -a." >&2
    exit 1
  fi
done

version=$(sed -n 's/^#define YALI_VERSION_STRING "\(.*\)"$/\1/p' runtime/include/yali/version.h)
staged=$(mktemp -d)
trap 'rm -rf "$staged"' EXIT

# Bazel's own search paths lead out of the prefix, to folders that someone else might own.
install -D -t "$staged/bin" tools/bench/yali-bench tools/doctor/yali-doctor tools/launch/yali-launch \
  tools/status/yali-status
for program in "$staged"/bin/*; do patchelf --set-rpath "\$ORIGIN/../lib" "$program"; done

# install(1) replaces a file rather than writing into it, so a job that is running keeps the old one.
install -t "$prefix/bin" "$staged"/bin/*
install -m 644 -t "$prefix/include/yali" runtime/include/yali/*
install runtime/libyali.so.0 "$prefix/lib/libyali.so.$version"
ln -sfn "libyali.so.$version" "$prefix/lib/libyali.so.0"
ln -sfn libyali.so.0 "$prefix/lib/libyali.so"
for plugin in runtime/multinode/net/gloo/libyali-*.so; do install -D -t "$prefix/lib/yali" "$plugin"; done
# An RPATH, unlike a RUNPATH, lets the program's own path apply too, where conda's programs have a newer libstdc++.
install -t "$staged" nccl/libnccl.so.2
patchelf --force-rpath --set-rpath "\$ORIGIN/../.." "$staged/libnccl.so.2"
install -D -t "$prefix/lib/yali/nccl" "$staged/libnccl.so.2"
ln -sfn libnccl.so.2 "$prefix/lib/yali/nccl/libnccl.so"

for file in pkgconfig/yali.pc cmake/Yali/YaliConfig.cmake cmake/Yali/YaliConfigVersion.cmake; do
  sed "s/@VERSION@/$version/" "tools/install/${file##*/}.in" >"$prefix/lib/$file"
done

for notice in ../yali_notices/*.txt; do
  if [[ -s $notice ]]; then
    install -m 644 -t "$prefix/share/licenses/yali" "$notice"
  else
    echo "found no licence notice for $(basename "$notice" .txt). Add it to $prefix/share/licenses/yali before you" \
      "give this install to others." >&2
  fi
done

# A folder of links, since the prefix may be shared with other software.
repository=$prefix/lib/bazel/yali
install -m 644 tools/install/yali.BUILD "$repository/BUILD"
echo 'workspace(name = "yali")' >"$repository/WORKSPACE"
echo "module(name = \"yali\", version = \"$version\")" >"$repository/MODULE.bazel"
ln -sfn ../../libyali.so.0 "$repository/libyali.so.0"
ln -sfn ../../../../include/yali "$repository/include/yali"
for program in "$staged"/bin/*; do ln -sfn "../../../../bin/${program##*/}" "$repository/bin/${program##*/}"; done

echo "Installed Yali $version in $prefix"
