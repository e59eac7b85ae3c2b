# shellcheck shell=bash
# shellcheck disable=SC2154,SC2034  # .ci/run sets `work` and `flags`, and reads `results`.
# The step of .ci/run that builds the manual's site and runs the tutorial.

# Sphinx gets an environment without PyTorch or the wheel, as it has under the commands of CONTRIBUTING.md.
build_site() {
  local sphinx=$YALI_CACHE/ci-sphinx
  "$python_home/bin/python" -m venv --without-pip "$sphinx" &&
    "$python_home/bin/python" -m pip --python "$sphinx/bin/python" install --quiet --root-user-action=ignore \
      --requirement docs/site/requirements.txt &&
    "$sphinx/bin/sphinx-build" --quiet --fail-on-warning --conf-dir docs/site . "$work/site"
}

# Usage: run_tutorial RESULTS
run_tutorial() {
  # The step `packages` has built the wheel, unless this step runs alone.
  has "$work/wheel/*.whl" || build_wheel || return
  new_venv "$work/tutorial" numpy --system-site-packages &&
    "$work/tutorial/bin/python" .ci/tutorial.py --junit "$1"
}

step_manual() {
  await_python && need doxygen=doxygen || return
  results=("$work/tutorial.xml" "$work/site.xml")
  local status=0 failure=
  run_tutorial "${results[0]}" || status=1
  build_site || { status=1 && failure='<failure/>'; }
  echo "<testcase name=\"site\">$failure</testcase>" >"${results[1]}"
  return "$status"
}
