#!/usr/bin/env bash
# The checks of docs/internals/testing.md that take minutes. Usage: slow.sh BUILD_DIR [PART]
set -euo pipefail

parts=(oclgrind rusticl faults random soak growth locale)
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=test/parallel.sh
source "$here/../parallel.sh"

die() {
  echo "slow.sh: $*" >&2
  exit 1
}

(($# == 1 || $# == 2)) || die "usage: slow.sh BUILD_DIR [PART], where the parts are: ${parts[*]}"
build=$(cd "$1" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CI=true # A missing device fails its tests.

# cases FOLDER FILTER [WRAPPER...] runs cases of a test program, and fails if there are none.
cases() {
  "${@:3}" "$build/bin/primitiv-test-$1" --gtest_filter="$2" 2>&1 | tee "$work/output"
  grep -q '^\[       OK \]' "$work/output" || die "no case of $1 matches $2"
}

# grind FOLDER FILTER [OPTION...] runs them in Oclgrind, which reports its findings in a log and not by its status.
# A device this small has no room for the pool's shared buffers, so that each result has bounds of its own.
grind() {
  PRIMITIV_LOG=info cases "$1" "$2" oclgrind --data-races --check-api --max-errors 10 --log "$work/findings" \
    --global-mem-size $((16 << 20)) "${@:3}"
  [[ ! -s $work/findings ]] || die "Oclgrind found:"$'\n'"$(cat "$work/findings")"
  if grep -E 'avoid the setting|runs apart' "$work/output"; then die "a kernel failed, and another stood in for it"; fi
}

check_oclgrind() {
  local small=(--local-mem-size $((16 << 10)))
  grind plan 'LoopKernels.*-*Share*Launch*'
  grind devices '*InSmallGroups:*ObeySmallGroups' "${small[@]}" --max-wgsize 64
  grind devices '*InGroupsOfOne' "${small[@]}" --max-wgsize 1
  grind plan 'LoopKernels.*Share*Launch*' --global-mem-size $((64 << 20))
  export PRIMITIV_TEST_PROGRAMS=${PRIMITIV_TEST_PROGRAMS:-12}
  grind plan 'RandomKernels.*Forms*'
  grind plan 'RandomKernels.*SmallGroups' "${small[@]}" --max-wgsize 64
  grind plan 'RandomKernels.*GroupsOfOne' "${small[@]}" --max-wgsize 1
  grind devices 'GpuTiles.*:GpuProducts.SizesAround*:GpuProducts.LayersAgreeWithNaive'
}

check_rusticl() {
  # Mesa 22 reads the first of these variables, and later versions the second.
  export OCL_ICD_VENDORS=libRusticlOpenCL.so.1 LP_CL=1 RUSTICL_ENABLE=llvmpipe
  local folder
  for folder in core functions nn train reliability; do cases "$folder" '*/opencl'; done
  # Its kernels may have only 32 work-items, so the cases that insist on a larger tile are left out.
  cases plan '*/opencl:LoopKernels.*-*.ProductsAndMaps*'
  local large='GpuTiles.*:GpuPrologue.*:GpuAttention.Agrees*:*.SizesAroundTile*:*.MatrixTimes*:*.ALongProduct*:*.ClblastServes*'
  cases devices "*/opencl:Gpu*:DiskCache*-$large"
}

check_random() {
  PRIMITIV_TEST_PROGRAMS=10000 cases plan 'RandomPrograms.*/eigen'
  PRIMITIV_TEST_PROGRAMS=1000 cases plan 'RandomPlans.*'
}

check_soak() { PRIMITIV_TEST_STEPS=100000 cases reliability 'Soak.*/eigen:Soak.*/opencl'; }

# instructions CASE REPEATS counts those of a Growth case, which unlike its time does not depend on the machine's load.
# The plan verifier is off, as it is for users.
instructions() {
  PRIMITIV_VERIFY_PLANS=0 PRIMITIV_TEST_REPEATS=$2 cases reliability "Growth.$1" valgrind --tool=cachegrind \
    --cache-sim=no --cachegrind-out-file="$work/counts" >"$work/log" || die "Growth.$1 fails: $(cat "$work/log")"
  sed -n 's/^summary: //p' "$work/counts"
}

check_growth() {
  local name start small large
  start=$(instructions OfNothing 0)
  for name in $("$build/bin/primitiv-test-reliability" --gtest_list_tests --gtest_filter='Growth.*-*Nothing' | grep '^ '); do
    small=$(instructions "$name" 1000) large=$(instructions "$name" 10000)
    small=$((small - start)) large=$((large - start))
    echo "$name: ten times the work takes $((100 * large / small))% of the instructions"
    ((large <= 15 * small)) || die "that is more than 15 times as many"
  done
}

check_locale() {
  localedef --inputfile=de_DE --charmap=UTF-8 "$work/de_DE.UTF-8"
  LOCPATH=$work cases reliability 'Pitfalls.AGermanLocale*'
}

check_faults() { "$here/faults.sh" "$build/faults"; }

(($# == 1)) || [[ " ${parts[*]} " == *" $2 "* ]] || die "there is no part $2; the parts are: ${parts[*]}"
check() {
  local work=$scratch/$1
  mkdir "$work"
  "check_$1"
  echo "== $1 passed after $SECONDS s"
}

if (($# == 2)); then check "$2"; else in_parallel check "${parts[@]}"; fi
