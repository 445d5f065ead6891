# shellcheck shell=bash
# Steps that the scripts in tools/ and .ci/ share. Each does nothing if its work is already done.
# Sourcing this file moves to the top of the checkout.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

preset=${TILERUN_PRESET:-release}
venv=$PWD/.venv
# With the preset's flags, pip's builds take their objects from ccache.
werror=OFF
if [[ $preset == dev ]]; then werror=ON; fi
# Naming the compiler lets the wheel's build and the presets share ccache's entries.
export CC=${CC:-cc} CXX=${CXX:-c++}
export PIP_DISABLE_PIP_VERSION_CHECK=1

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
has() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    has sudo || die "there is no sudo here; run this as root, then try again: $*"
    sudo "$@"
  fi
}

is_installed() { [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>&1) == installed ]]; }

apt_update() {
  if [[ -z ${apt_is_updated:-} ]]; then
    say "Updating apt's package lists"
    as_root apt-get update -qq >&2 || say "Some of apt's sources failed; going on with the rest"
    apt_is_updated=1
  fi
}

apt_install() {
  if ! has apt-get; then
    say "There is no apt here, so these Debian packages' equivalents must be installed: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  apt_update
  say "Installing with apt: ${missing[*]}"
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

llvm_versions_on_offer() {
  apt-cache search --names-only '^llvm-[0-9]+-dev$' | awk -F- '$2 >= 19 { print $2 }' | sort -n
}

# Sets llvm to 22, the tested version, or else to the newest that apt has.
choose_llvm() {
  llvm=22
  if ! has apt-get || is_installed "llvm-$llvm-dev"; then return; fi
  local versions
  versions=$(llvm_versions_on_offer)
  if ! is_installed "llvm-${versions##*$'\n'}-dev"; then
    apt_update
    versions=$(llvm_versions_on_offer)
  fi
  [[ -n $versions ]] || die "apt has no LLVM 19 or newer; Tilerun needs Debian 12 or Ubuntu 24.04"
  grep -qx "$llvm" <<<"$versions" || llvm=${versions##*$'\n'}
}

install_build_packages() {
  choose_llvm
  apt_install g++ cmake ninja-build ccache "llvm-$llvm-dev" zlib1g-dev libzstd-dev libhwloc-dev \
    libhwy-dev libabsl-dev libprotobuf-dev protobuf-compiler libspdlog-dev libboost-dev libgloo-dev
}

# first_python MIN MAX CANDIDATE...: prints the first that is from 3.MIN to 3.MAX and has venv.
first_python() {
  local check="import ensurepip, sys; assert (3, $1) <= sys.version_info[:2] <= (3, $2)"
  local candidate
  for candidate in "${@:3}"; do
    if "$candidate" -c "$check; print(sys.executable)" 2>/dev/null; then return; fi
  done
  return 1
}

# find_python MIN [MAX]: prints a Python from 3.MIN to 3.MAX: python3 if it suits, else the newest
# on this machine, else one from apt or conda-forge.
find_python() {
  local min=$1 max=${2:-99} minor candidates=(python3)
  local own=${XDG_CACHE_HOME:-$HOME/.cache}/tilerun/python-3.$min
  for ((minor = max < 20 ? max : 20; minor >= min; minor--)); do
    candidates+=("python3.$minor" "${PYENV_ROOT:-$HOME/.pyenv}/versions/3.$minor".*/bin/python)
  done
  candidates+=(/usr/bin/python3 "$own/bin/python")
  first_python "$min" "$max" "${candidates[@]}" && return
  apt_install python3 python3-venv
  first_python "$min" "$max" "${candidates[@]}" && return
  has micromamba || die "found no Python 3.$min${2:+ to 3.$max}; install one, or micromamba"
  say "Installing Python from conda-forge into $own"
  micromamba create --quiet --yes --prefix "$own" --channel conda-forge \
    "python>=3.$min,<3.$((max + 1))" pip >&2
  first_python "$min" "$max" "$own/bin/python"
}

# make_venv FOLDER MIN [MAX]. One that has lost its Python or its pip is made again.
make_venv() {
  "$1/bin/python" -c 'import pip' 2>/dev/null && return
  local python
  python=$(find_python "${@:2}")
  say "Making $1 with $python"
  "$python" -m venv --clear "$1"
}

pip_install() { "$venv/bin/python" -m pip install --quiet "$@"; }

configure_preset() {
  cmake --preset "$1" --no-warn-unused-cli -DPython_EXECUTABLE="$venv/bin/python" >/dev/null
}

# configure_sanitizer PRESET. Clang has libFuzzer, and its runtimes start under the wide address
# randomisation of newer kernels, as GCC 12's do not.
configure_sanitizer() {
  apt_install libgtest-dev libgmock-dev "clang-$llvm" "libclang-rt-$llvm-dev"
  CC=clang-$llvm CXX=clang++-$llvm configure_preset "$1"
}

# Sets wheel to a new wheel, which uses this machine's shared libraries.
build_wheel() {
  pip_install 'scikit-build-core>=0.11'
  say "Building Tilerun; the first time takes several minutes"
  rm -f build/wheel/*.whl
  "$venv/bin/python" -m pip wheel --verbose --no-deps --no-build-isolation \
    --config-settings=cmake.define.TILERUN_WERROR="$werror" --wheel-dir build/wheel .
  wheel=$(echo build/wheel/*.whl)
}

# install_package EXTRA: builds the package, and installs it in .venv with that extra.
install_package() {
  build_wheel
  say "Installing Tilerun and its Python dependencies in $venv"
  "$venv/bin/python" -m pip uninstall --quiet --quiet --yes tilerun
  pip_install "${wheel}[$1]"
}

# run_python_tests PYTHON PYTEST_ARGS...: first as the README starts JAX, then beside XLA:CPU.
run_python_tests() {
  local pytest=("$1" -m pytest --numprocesses auto --maxprocesses 8) alone=0 beside=0
  shift
  "${pytest[@]}" "$@" || alone=$?
  "${pytest[@]}" --beside-xla "${@/%.xml/-beside-xla.xml}" || beside=$?
  # 5 means that the arguments chose no test.
  [[ $alone$beside == @(00|05|50) ]]
}
