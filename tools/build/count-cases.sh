# shellcheck shell=bash
# Counts test cases in the JUnit XML that GoogleTest and Bazel write, for .ci/run and the GPU bundle's runner.

declare -A cases
reset_counts() { cases=([passed]=0 [failed]=0 [skipped]=0); }
reset_counts

# Prints a file's tags that decide a count. Programs' output is in CDATA sections, and may look like markup.
case_tags() {
  tr '\n' ' ' <"$1" | sed 's/]]>/\n/g' | sed 's/<!\[CDATA\[.*//' | grep -aoE '<(testcase|failure|error|skipped)\b[^>]*'
}

# Usage: count_cases STATUS FILE...
# STATUS is the exit status of what wrote the files. A crash, or a leak found at exit, is in no case's record, so a
# STATUS other than 0 counts as one failure if no case has failed.
count_cases() {
  local status=$1 failed_before=${cases[failed]} file tag verdict
  shift
  for file in "$@"; do
    [[ -r $file ]] || continue
    verdict=
    while read -r tag; do
      if [[ $tag == '<testcase'* && -n $verdict ]]; then cases[$verdict]=$((cases[$verdict] + 1)); fi
      case $tag in
        '<testcase'*' status="notrun"'*) verdict=skipped ;;
        '<testcase'*) verdict=passed ;;
        '<skipped'*) [[ $verdict == failed ]] || verdict=skipped ;;
        *) verdict=failed ;;
      esac
    done < <(LC_ALL=C case_tags "$file" || true; echo '<testcase')
  done
  if ((status != 0 && cases[failed] == failed_before)); then cases[failed]=$((failed_before + 1)); fi
}

print_counts() { echo "${cases[passed]} passed, ${cases[failed]} failed, ${cases[skipped]} skipped"; }
