# shellcheck shell=bash disable=SC2034,SC2119,SC2120 # Other files use these variables, and pass arguments.
# What ./run and the scripts in this folder share: the build folder, installing packages, configuring and compiling.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
build_dir=$(realpath -m "${PRIMITIV_BUILD_DIR:-$root/build}")
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

data_packages=(libjpeg-dev libpng-dev libzip-dev libwebp-dev)
text_packages=(libonig-dev libutf8proc-dev)
build_packages=(g++ cmake make libeigen3-dev libfmt-dev libspdlog-dev zlib1g-dev nlohmann-json3-dev libcli11-dev
  ocl-icd-opencl-dev libclblast-dev libegl-dev libgles-dev "${data_packages[@]}" "${text_packages[@]}")
opengl_packages=(libegl1 libegl-mesa0 libgl1-mesa-dri)
test_packages=("${opengl_packages[@]}"
  libgtest-dev pocl-opencl-icd python3-venv curl pkgconf dpkg-dev file libopenmpi-dev openmpi-bin)
clang_packages=(clang lld libclang-rt-dev libomp-dev)

say() { echo "run: $*" >&2; }
die() {
  say "$@"
  exit 1
}

install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu, so make sure that you have the like of: $*"
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if (($(id -u) != 0)); then
    command -v sudo >/dev/null || die "packages are missing; as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 || say "could not refresh every package list; trying with those at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    die "could not install ${missing[*]}"
}

# Puts the Python packages of a requirements file into build/venv.
install_python_packages() {
  local stamp
  stamp=$build_dir/venv/$(basename "$(dirname "$1")")-$(basename "$1")
  cmp -s "$1" "$stamp" && return
  say "installing $(grep -v '^#' "$1" | xargs) into $build_dir/venv"
  [[ -x $build_dir/venv/bin/pip ]] || python3 -m venv "$build_dir/venv" || return
  "$build_dir/venv/bin/pip" install --quiet --disable-pip-version-check -r "$1" >&2 && cp "$1" "$stamp"
}

configure() { cmake -S "$root" -B "$build_dir" --log-level=WARNING "$@" >&2; }
compile() { cmake --build "$build_dir" --parallel "$jobs" "$@" >&2; }

# A folder that was configured before keeps its settings, and finds what has been installed since, such as MPI.
configure_without_tests() {
  if [[ -f $build_dir/compile_commands.json ]]; then configure; else configure -DPRIMITIV_BUILD_TESTS=OFF; fi
}

install_test_packages() {
  install_packages "${build_packages[@]}" "${test_packages[@]}" "$@"
  install_python_packages "$root/test/requirements.txt" || say "without them the exchange with Python cannot be tested"
}

configure_with_tests() {
  install_test_packages
  configure -DPRIMITIV_BUILD_TESTS=ON -DPRIMITIV_BUILD_EXAMPLES=ON -DPRIMITIV_TEST_PYTHON="$build_dir/venv/bin/python" "$@"
}

run_tests() {
  compile
  PRIMITIV_VERIFY_PLANS=1 ctest --test-dir "$build_dir" --output-on-failure --no-tests=error --parallel "$jobs" "$@"
}

# Sets `python` to one that has these modules. PyTorch is a large download, so one that is installed already is used.
# Usage: MODULES [FOLDER OF THEIR requirements.txt]
find_pytorch() {
  python=python3
  $python -c "import $1" 2>/dev/null && return
  install_python_packages "$root/${2:-bench}/requirements.txt" || die "could not install PyTorch"
  python=$build_dir/venv/bin/python
}
