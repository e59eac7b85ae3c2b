#!/usr/bin/env bash
# Installs Yali, moves the tree, and uses it as an outside project would.
root=$PWD
# shellcheck source=tests/tools/build/harness.sh
source tests/tools/build/harness.sh
export YALI_DEVICE=host
unset LD_LIBRARY_PATH

# As `bazel run` does it: in the runfiles, and told where the user was.
run_installer() { env -C "$root" BUILD_WORKING_DIRECTORY="$PWD" tools/install/install "$@"; }

install_and_move() {
  expect 0 "Installed Yali .* in .*/first place" run_installer "first place"
  mv "first place" moved
}

expect_sum_of_three_ranks() { expect 0 'sum 6.*sum 6.*sum 6' moved/bin/yali-launch -n 3 "$1"; }

test_programs_run_and_look_only_inside_the_prefix() {
  install_and_move
  for program in moved/bin/yali-{launch,bench,doctor}; do
    expect 0 '[0-9]+\.[0-9]+\.[0-9]+' "$program" --version
    expect 0 '^[$]ORIGIN/\.\./lib$' patchelf --print-rpath "$program"
  done
}

test_the_library_exports_and_needs_nothing_else() {
  install_and_move
  expect 0 '^libyali\.so\.0$' patchelf --print-soname moved/lib/libyali.so
  expect 1 '^$' grep -vE '^(libc|libm|libdl|librt|libpthread|libgcc_s|libstdc\+\+|ld-linux.*)\.so' \
    <(patchelf --print-needed moved/lib/libyali.so)
  nm -D --defined-only moved/lib/libyali.so | grep -v ' A ' >symbols
  expect 0 yaliAllReduce cat symbols
  expect 1 '^$' grep -v ' yali' symbols
}

test_the_plugin_is_beside_the_library() {
  compgen -G "$root/runtime/multinode/net/gloo/*.so" >/dev/null || skip "no Gloo was found"
  install_and_move
  for plugin in "$root"/runtime/multinode/net/gloo/*.so; do cmp "$plugin" "moved/lib/yali/${plugin##*/}"; done
  expect 0 '^yaliGlooPlugin[0-9]+$' nm -D --defined-only --format=just-symbols moved/lib/yali/libyali-gloo.so
}

test_the_notices_are_those_of_the_libraries_in_this_build() {
  install_and_move
  cd moved
  local name names=(cli11 fmt libsodium libuv nlohmann-json protobuf spdlog)
  if [[ -e lib/yali/libyali-gloo.so ]]; then names+=(gloo); fi
  if [[ -e include/yali/ipc.h ]]; then names+=(cuda-runtime nvtx); fi
  for name in "${names[@]}"; do expect 0 . grep -i copyright "share/licenses/yali/$name.txt"; done
  [[ -e include/yali/ipc.h || ! -e share/licenses/yali/cuda-runtime.txt ]] || fail "a host-only build has CUDA's notice"
}

test_pkg_config() {
  skip_without cc pkg-config
  install_and_move
  read -ra flags < <(PKG_CONFIG_PATH=$PWD/moved/lib/pkgconfig pkg-config --cflags --libs yali)
  cc -std=c99 -pedantic -Wall -Werror "$root/tests/install/outside.c" "${flags[@]}" -o outside
  expect_sum_of_three_ranks ./outside
}

test_the_cpp_header() {
  skip_without c++
  install_and_move
  c++ -std=c++17 -pedantic -Wall -Wextra -Werror -Imoved/include "$root/examples/cpp/weighted_mean.cc" \
    -Lmoved/lib -lyali -Wl,-rpath,"$PWD/moved/lib" -o mean
  expect 0 'samples is 0\.75' moved/bin/yali-launch -n 3 ./mean
}

test_cmake() {
  skip_without cc cmake make
  install_and_move
  local configure=(cmake -S "$root/tests/install" -B build -DCMAKE_PREFIX_PATH="$PWD/moved")
  "${configure[@]}" -DWANTED=0.1
  cmake --build build
  expect_sum_of_three_ranks build/outside
  expect 1 'compatible' "${configure[@]}" -DWANTED=99
}

test_installing_again_keeps_other_files() {
  mkdir -p prefix/bin
  echo kept >prefix/bin/other
  run_installer "$PWD/prefix"
  run_installer prefix
  expect 0 kept cat prefix/bin/other
  expect 0 . prefix/bin/yali-bench --version
}

test_refuses_a_bad_prefix() {
  expect 2 usage run_installer
  expect 2 usage run_installer ''
  expect 2 usage run_installer one two
  touch file
  expect 1 'cannot write to' run_installer file
}

run_cases
