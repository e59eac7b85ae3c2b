# shellcheck shell=bash
# A test harness for shell scripts. Each function named test_* is a case, and runs in a folder of its own.

skip() {
  echo "skipped: $*"
  exit 77
}

fail() {
  echo "failed: $*"
  exit 1
}

skip_without() {
  local program
  for program in "$@"; do command -v "$program" >/dev/null || skip "$program is missing"; done
}

# Usage: expect STATUS PATTERN COMMAND...
# The command must exit with STATUS, and its output, which is left in $output, must match the regular expression.
expect() {
  local status=0
  output=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output =~ $2 ]] || fail "'${*:3}' gave status $status, not $1 with /$2/:"$'\n'"$output"
}

# Usage: fake NAME BODY
# Writes a program into ./bin.
fake() {
  mkdir -p bin
  printf '#!%s\n%s\n' "$BASH" "$2" >"bin/$1"
  chmod +x "bin/$1"
}

run_cases() {
  local name folder record xml='' result=0
  for name in $(compgen -A function test_); do
    echo "== $name"
    folder=$(mktemp -d -p "${TEST_TMPDIR:-/tmp}")
    (set -e; cd "$folder"; "$name")
    case $? in
      0) record= ;;
      77) record='<skipped/>' ;;
      *) record='<failure/>' result=1 ;;
    esac
    xml+="<testcase name=\"$name\">$record</testcase>"$'\n'
    rm -rf "$folder"
  done
  echo "<testsuites><testsuite name=\"${0##*/}\">$xml</testsuite></testsuites>" >"${XML_OUTPUT_FILE:-/dev/null}"
  return "$result"
}
