# shellcheck shell=bash

# Usage: in_parallel FUNCTION ARGUMENT...
# Calls the function with each argument, on all cores, and shows each call's output when it ends. Fails if any call does.
in_parallel() {
  local argument folder passed calls=0 most=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
  folder=$(mktemp -d)
  for argument in "${@:2}"; do
    if ((calls++ >= most)); then wait -n || true; fi
    (
      trap 'printf "%s\n" "$(<"$folder/$calls")"' EXIT
      ("$1" "$argument") >"$folder/$calls" 2>&1
      touch "$folder/$calls.passed"
    ) &
  done
  wait
  passed=$(find "$folder" -name '*.passed' | wc -l)
  rm -r "$folder"
  ((passed == calls))
}
