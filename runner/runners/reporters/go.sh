#!/bin/sh
# `go test` and `go run` start each binary through this script. It runs a test binary with -test.v,
# and go.awk records the results and restores the output that the user's own options give.

# go uses this program for a cross-compiled binary only where -exec is not set.
launcher=$(command -v "go_${GOOS}_${GOARCH}_exec")
case "$DONEGATE_TEST_RUN: $* " in
  *" -test.list="* | *" -test.bench="* | *" -test.fuzz="* | *" -test.count=0 "*) exec ${launcher:+"$launcher"} "$@" ;;
  ": "*" -test.paniconexit0 "*) ;;
  *) exec ${launcher:+"$launcher"} "$@" ;;
esac

export DONEGATE_TEST_RUN=go
directory=${0%/*}
results=$(mktemp "$directory/results/go.XXXXXXXX") || exec ${launcher:+"$launcher"} "$@"
temporary=$directory/${results##*/}
binary=$1
shift
# go passes `-v=false` to the binary, where it would override -test.v=true.
for argument; do
  shift
  case $DONEGATE_TEST_ALL:$argument in
    :-test.v=false | 1:-test.v=false | 1:-test.failfast=true) ;;
    *) set -- "$@" "$argument" ;;
  esac
done

run_tests() {
  ${launcher:+"$launcher"} "$binary" "$@" 2>&1
  echo $? >"$temporary.status"
}
record_results() {
  RESULTS=$results PACKAGE=$(pwd -P) LC_ALL=C awk -f "$directory/go.awk" ./*_test.go is_output=1 -
}

case " $* " in
  *" -test.v=true "* | *" -test.v=test2json "*)
    run_tests "$@" | tee "$temporary.log"
    record_results <"$temporary.log" >/dev/null
    rm "$temporary.log"
    ;;
  *) run_tests -test.v=true "$@" | record_results ;;
esac

read -r status <"$temporary.status" || status=1
if [ "$status" != 0 ]; then
  echo end >>"$results"
# TestMain can skip its package by exiting. The trace shows that no init function exited first.
elif [ ! -s "$results" ] && grep -q 'func TestMain(' ./*_test.go && grep -q '\.Run()' ./*_test.go &&
  GODEBUG=inittrace=1 "$binary" "$@" 2>&1 | grep -q '^init main '; then
  printf 'skipped %s::TestMain\nend\n' "$(grep -l 'func TestMain(' "$(pwd -P)"/*_test.go | head -n 1)" >"$results"
fi
exit "$status"
