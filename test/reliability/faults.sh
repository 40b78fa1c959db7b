#!/usr/bin/env bash
# Tests the tests: makes each fault of faults.txt in a copy of the sources, and requires that some test fails.
# A line of that file is "PATH @ TEXT @ FAULTY TEXT". Usage: faults.sh SCRATCH_DIR [LINE_NUMBER...]
set -euo pipefail

die() {
  echo "faults.sh: $*" >&2
  exit 1
}

(($# > 0)) || die "usage: faults.sh SCRATCH_DIR [LINE_NUMBER...]"
root=$(cd "$(dirname "$0")/../.." && pwd)
mapfile -t faults <"$root/test/reliability/faults.txt"
mkdir -p "$1"
cd "$1"
[[ -e .scratch || -z $(ls -A) ]] || die "$1 must be empty, or left from an earlier run"
touch .scratch
shift
export CI=true

# Files that are equal keep their times, so that a second run builds little.
git -C "$root" ls-files --cached --others --exclude-standard | while read -r path; do
  [[ ! -e $root/$path ]] || cmp -s "$root/$path" "$path" || install -D "$root/$path" "$path"
done
cmake -S . -B build -G Ninja >build.log

# run FOLDER FILTER [oclgrind] writes to test.log, and fails at the first case that fails, hangs or has a finding.
run() {
  local wrapper=(timeout 600)
  cmake --build build --target "primitiv-test-$1" >build.log || die "the copy does not build; see $PWD/build.log"
  [[ -z ${3:-} ]] || wrapper+=(oclgrind --data-races --max-errors 1 --global-mem-size $((16 << 20)) --log findings)
  : >findings
  "${wrapper[@]}" "build/bin/primitiv-test-$1" --gtest_filter="$2" --gtest_fail_fast >test.log 2>&1 && [[ ! -s findings ]]
}

# The parts of the suite that can meet a file, the cheapest first.
stages_for() {
  case $1 in
    */dialects/narrow.cl) printf '%s\n' 'functions Types*/opencl' ;;
    */attention/*.cl) printf '%s\n' 'devices GpuAttention.*' ;;
    */conv/depthwise_*.cl) printf '%s\n' 'devices GpuDepthwise.*' ;;
    *.cl)
      printf '%s\n' 'plan LoopKernels.*-*Share*Launch* oclgrind' 'devices GpuProducts.SizesAround* oclgrind' \
        'devices GpuProducts.*:GpuTiles.*' 'functions */opencl'
      ;;
    *.glsl) printf '%s\n' 'devices *OpenGL*:*/opengl' ;;
    */eigen/*) printf '%s\n' 'plan */eigen' 'devices Eigen*' 'functions */eigen' ;;
    */cuda/*) printf '%s\n' 'cuda MockCuda.*' ;;
    */gpu/*) printf '%s\n' 'plan LoopForms.*:LoopKernels.*' ;;
    *) printf '%s\n' 'plan Planner*:RandomPlans.*:*/eigen' 'functions */eigen' 'nn */eigen' ;;
  esac
}

survivors=0
witnesses=()
numbers=("$@")
(($# > 0)) || mapfile -t numbers < <(seq ${#faults[@]})
for number in "${numbers[@]}"; do
  fault=${faults[number - 1]}
  path=${fault%% @ *} faulty=${fault##* @ } sound=${fault#* @ }
  sound=${sound% @ *}
  text=$(<"$root/$path")
  [[ $(grep -cF -- "$sound" "$root/$path") == 1 ]] || die "$path must have one line with: $sound"
  printf '%s\n' "${text%%"$sound"*}$faulty${text#*"$sound"}" >"$path"
  verdict=
  while read -r folder filter tool; do
    if run "$folder" "$filter" "$tool" </dev/null; then continue; fi
    if [[ -s findings ]]; then
      verdict="Oclgrind: $(grep -m1 . findings)"
    else
      # The case that failed or, after a crash or a hang, the last that began.
      filter=$(sed -En '/^\[ RUN      \] /{s///;h}; /^\[  FAILED  \]/{g;p;q}; $ {g;p}' test.log)
      verdict=${filter:?the program did not start}
    fi
    witnesses+=("$folder $filter $tool")
    break
  done < <(stages_for "$path")
  cp "$root/$path" "$path"
  echo "$number. $path: ${verdict:+caught by }${verdict:-SURVIVED}"
  [[ -n $verdict ]] || survivors=$((survivors + 1))
done

# A test that fails anyway has caught nothing.
while read -r folder filter tool; do
  [[ -z $folder ]] || run "$folder" "$filter" "$tool" </dev/null || die "$filter fails without a fault; see $PWD/test.log"
done < <(printf '%s\n' "${witnesses[@]}" | sort -u)
((survivors == 0)) || die "$survivors survived"
echo "each fault was caught, by a test that passes without it"
