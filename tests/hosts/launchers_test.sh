#!/usr/bin/env bash
# Runs whole jobs on two nodes, which are network namespaces, under yali-launch, mpirun and torchrun.
# shellcheck disable=SC2016 # The ranks expand what is in single quotes.
root=$PWD
# shellcheck source=tests/tools/build/harness.sh
source tests/tools/build/harness.sh
PATH=$PATH:/usr/sbin:/sbin
export YALI_DEVICE=host YALI_TIMEOUT=30 YALI_UNIQUE_ID=secret HOME=${TEST_TMPDIR:-/tmp}
rank=$root/tests/bootstrap/rank
launch=("$root/tools/launch/yali-launch" --nnodes 2 --root 10.9.0.1:7000)

# Afterwards `bin/on 10.9.0.1 COMMAND...` runs a command on the first node, and likewise for 10.9.0.2.
make_hosts() {
  skip_without ip nsenter
  unshare --net --uts ip link add near type veth peer name far 2>/dev/null || skip "cannot make network namespaces"
  local host
  holders=()
  trap 'kill "${holders[@]}"' EXIT
  for host in 0 1; do
    unshare --net --uts sh -c "echo node$host >/proc/sys/kernel/hostname; touch up$host; exec sleep 300" &
    holders+=($!)
    until [[ -e up$host ]]; do sleep 0.01; done
  done
  fake on "holders=(0 ${holders[*]}); exec nsenter --net --uts --target \"\${holders[\${1##*.}]}\" \"\${@:2}\""
  bin/on 10.9.0.1 ip link add wire type veth peer name wire netns "${holders[1]}"
  for host in 10.9.0.1 10.9.0.2; do
    printf '%s\n' 'link set lo up' "addr add $host/24 dev wire" 'link set wire up' | bin/on "$host" ip -batch -
  done
}

need_gloo() { [[ -e $root/runtime/yali/libyali-gloo.so ]] || skip "the build found no Gloo"; }

# Usage: on_both COMMAND...    In its words, @ stands for the node's number. Prints each node's exit status.
on_both() {
  local host jobs=()
  for host in 0 1; do
    { bin/on "10.9.0.$((host + 1))" "${@//@/$host}" && echo "node $host: 0" || echo "node $host: $?"; } >"out$host" 2>&1 &
    jobs+=($!)
  done
  wait "${jobs[@]}"
  cat out0 out1
}

all_are_right() { (($(grep -c 'of 4 is right' <<<"$output") == 8)) || fail "$output"; }

test_yali_launch_numbers_the_ranks_of_unequal_hosts() {
  make_hosts
  local show='echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $MASTER_ADDR $MASTER_PORT $YALI_UNIQUE_ID'
  expect 0 '\[0\] 0/11 0/1 0 10.9.0.1 ([0-9]+ [0-9a-f]{64}).*node 0: 0.*\[10\] 10/11 9/10 1 10.9.0.1 .*node 1: 0' \
    on_both sh -c 'exec "$0" "$1" "$2" "$3" "$4" --node-rank @ -n $((1 + 9 * @)) sh -c "$5"' "${launch[@]}" "$show"
  (($(grep -c "${BASH_REMATCH[1]}" <<<"$output") == 11)) || fail "the ranks' ports or ids differ: $output"
}

test_yali_bench_checks_its_results_across_hosts() {
  need_gloo
  make_hosts
  expect 0 'link: shared-memory\+gloo.*0 OK.*node 0: 0.*node 1: 0' \
    on_both "${launch[@]}" --node-rank @ -n 2 "$root/tools/bench/yali-bench" -b 1K -e 1K -n 2 -w 1
}

test_a_failure_on_one_host_ends_the_job_on_both() {
  make_hosts
  local cause='on node 1 \(node1\): rank 3 \(pid [0-9]+\) exited with code 7'
  expect 0 "$cause; ended ranks 0, 1.*node 0: 7.*node 1: 7" \
    on_both "${launch[@]}" --node-rank @ -n 2 sh -c '[ $RANK != 3 ] || exit 7; exec sleep 100'
  expect 0 'node 0: 9.*node 1: 9' on_both "${launch[@]}" --node-rank @ -n 1 sh -c 'sleep 0.$((3 * @)); exit $((9 * @))'
  ln -s /bin/true program0
  expect 0 'on node 1.*no such file.*node 0: 127.*node 1: 127' on_both "${launch[@]}" --node-rank @ -n 1 ./program@
  expect 0 'launcher of node 1 has died.*node 0: 125' \
    on_both "${launch[@]}" --node-rank @ -n 1 sh -c '[ @ = 0 ] || kill -KILL $PPID; exec sleep 100'
}

# Seed 2 picks rank 0 of four. Seed 1 picks rank 1 of two, whose own host then has no survivor to report it.
test_a_rank_is_replaced_or_left_out_on_either_host() {
  need_gloo
  make_hosts
  local repair=$root/examples/repair
  expect 0 'checksum ([0-9a-f]+)' on_both "${launch[@]}" --node-rank @ -n 2 "$repair"
  local same="checksum ${BASH_REMATCH[1]}"
  expect 0 "\[0\] a replacement.*$same.*node 0: 0.*$same.*node 1: 0" \
    on_both "${launch[@]}" --node-rank @ -n 2 --replace 1 "$repair" 2
  YALI_TIMEOUT=3 expect 0 'node 0: 0.*ending rank 1.*\[1\] a replacement.*node 1: 0' \
    on_both "${launch[@]}" --node-rank @ -n 1 --replace 1 "$repair" 1 stop
  expect 0 'will not replace it.*checksum.*node 0: 0.*keep going.*node 1: 0' \
    on_both "${launch[@]}" --node-rank @ -n 1 --keep-going "$repair" 1
}

test_launchers_do_not_wait_for_ever() {
  make_hosts
  expect 125 'launchers.*timed out.*rank 1' env YALI_TIMEOUT=0.3 bin/on 10.9.0.1 "${launch[@]}" --node-rank 0 -n 1 true
  expect 124 'time limit' bin/on 10.9.0.1 "${launch[@]}" --node-rank 0 --time-limit 0.1 -n 1 true
  YALI_TIMEOUT=1 expect 0 'node 1 has not been heard from.*node 0: 125.*node 0 has not been heard from.*node 1: 125' \
    on_both "${launch[@]}" --node-rank @ -n 1 sh -c '[ @ = 0 ] || { sleep 0.2; ip link set wire down; }'
}

test_yali_launch_refuses_half_a_description() {
  expect 2 'needs --node-rank' "${launch[@]}" -n 1 true
  expect 2 '--node-rank is 2, and --nnodes is 2' "${launch[@]}" --node-rank 2 -n 1 true
  expect 2 'not HOST:PORT' "${launch[0]}" --root unix:/a -n 1 true
}

# Usage: try_mpirun COMMAND...
try_mpirun() {
  need_gloo
  expect 0 'set YALI_ROOT=host:port.*or set YALI_BOOTSTRAP=mpi' bin/on 10.9.0.1 "$@" sh -c "$rank; true"
  for way in YALI_ROOT=10.9.0.1:7000 YALI_BOOTSTRAP=mpi; do
    expect 0 '' bin/on 10.9.0.1 "$@" env "$way" "$rank"
    all_are_right
  done
}

test_open_mpi_needs_a_root_or_its_backend() {
  skip_without mpirun.openmpi
  make_hosts
  fake remote "TMPDIR=\$(mktemp -d -p $PWD) exec $PWD/bin/on \"\$1\" sh -c \"\${*:2}\""
  try_mpirun mpirun.openmpi --allow-run-as-root --bind-to none --mca plm_rsh_agent "$PWD/bin/remote" \
    --mca btl tcp,self --mca pml ob1 --mca mpi_yield_when_idle 1 --host 10.9.0.1:2,10.9.0.2:2 -n 4
}

test_torchrun_needs_nothing() {
  skip_without torchrun
  need_gloo
  make_hosts
  expect 0 'node 0: 0.*node 1: 0' \
    on_both torchrun --nnodes 2 --node-rank @ --master-addr 10.9.0.1 --nproc-per-node 2 --no-python "$rank"
  all_are_right
}

test_the_comparison_with_gloo_prints_its_table() {
  [[ -e $root/tools/compare/gloo/compare ]] || skip "the build found no libgloo"
  make_hosts
  expect 0 '\| 65536 \|( [0-9]+ \|){4} [0-9]+ \([0-9.]+x\) \|' env -C "$root" tools/compare/gloo/compare 0.001 65536
}

run_cases
