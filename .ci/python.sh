# shellcheck shell=bash
# shellcheck disable=SC2154  # .ci/run sets `work` and `flags`, and defines `files`.
# The Python parts of .ci/run.

python_home=$YALI_CACHE/ci-python-2
# The backend's tests run on the newest release of PyTorch, and on the oldest that the package supports. Only PyPI has
# both. Its builds need CUDA's libraries even on a CPU, so the oldest is installed alone and uses those of the newest.
newest_torch='torch==2.16.*'
oldest_torch='torch==2.11.*'

pip_install() { "$python_home/bin/python" -m pip install --quiet --no-compile --root-user-action=ignore "$@"; }

get_python() {
  conda_create "$python_home" 'python 3.12.*' pip &&
    pip_install "$newest_torch" numpy 'hatchling==1.33.*' 'mypy==2.5.*' 'pytest==9.2.*' 'ruff==0.17.*' || return
  [[ -e $python_home/oldest-torch/nvidia ]] || {
    pip_install --no-deps --upgrade --target "$python_home/oldest-torch" "$oldest_torch" &&
      ln -s ../lib/python3.12/site-packages/nvidia "$python_home/oldest-torch/"
  }
}

# Installing Python is mostly a download, so it runs in the background during the other steps.
start_getting_python() {
  get_python >"$work/python.log" 2>&1 &
  getting_python=$!
}

await_python() {
  wait "$getting_python" || { cat "$work/python.log" && return 1; }
}

step_pycheck() {
  await_python || return
  local status=0
  "$python_home/bin/ruff" format --no-cache --check || status=1
  "$python_home/bin/ruff" check --no-cache || status=1
  "$python_home/bin/mypy" --cache-dir=/dev/null || status=1
  return "$status"
}

# Usage: new_venv FOLDER PACKAGE [VENV_OPTION...]
new_venv() {
  "$python_home/bin/python" -m venv --without-pip "${@:3}" "$1" &&
    "$python_home/bin/python" -m pip --python "$1/bin/python" install --quiet "$work"/wheel/*.whl "$2"
}

# The wheel's build uses the same files, so an sdist that holds all of them builds too.
check_sdist() {
  local missing
  "$python_home/bin/python" -m hatchling build --target sdist --directory "$work/sdist" >/dev/null || return
  missing=$(comm -23 <(files | sort) <(tar -tf "$work"/sdist/*.tar.gz | cut -d/ -f2- | sort))
  [[ -z $missing ]] || { say "the sdist lacks these files:"$'\n'"$missing" && return 1; }
}

# The wheel is built with the same flags as the test step, so Bazel has nothing left to compile.
build_wheel() {
  YALI_BAZEL_FLAGS=${flags[*]} "$python_home/bin/python" -m pip wheel --quiet --no-build-isolation -w "$work/wheel" .
}

# Usage: test_wheel RESULTS RESULTS_ON_THE_OLDEST_TORCH
test_wheel() {
  await_python && check_sdist || return
  local root=$PWD
  build_wheel && new_venv "$work/bare" numpy && new_venv "$work/full" pytest --system-site-packages || return
  env -C "$work" YALI_DEVICE=host bare/bin/yali-launch -n 3 bare/bin/python "$root/examples/python/hello.py" |
    tee "$work/hello" || return
  [[ $(grep -cF 'of 3: [3. 3. 3. 3. 3.]' "$work/hello") == 3 ]] || return
  local pytest=(full/bin/python -m pytest --quiet -p no:cacheprovider) status=0
  env -C "$work" PYTHONPATH="$python_home/oldest-torch" "${pytest[@]}" --junitxml="$2" "$root"/tests/python/test_torch_* \
    >"$work/oldest-torch.log" 2>&1 &
  local oldest=$!
  env -C "$work" "${pytest[@]}" --junitxml="$1" "$root/tests/python" || status=1
  wait "$oldest" || status=1
  echo "on $oldest_torch:" && cat "$work/oldest-torch.log"
  return "$status"
}
