# shellcheck shell=bash disable=SC2034,SC2154
# Sourced, after environment.sh, by the scripts that make packages: the version, the compilers, and
# what is bundled.

version=$(sed -n 's/^project(gpulaunch VERSION \([0-9.]*\).*/\1/p' "$root/CMakeLists.txt")

# take_output [FOLDER]: reads the rest of the script's command line into $output.
take_output() {
  if [[ ${1:-} =~ ^(-h|--help)$ ]]; then show_help; exit; fi
  [[ $# -le 1 && ${1:-} != -* ]] || { show_help >&2; exit 2; }
  [[ $(uname -sm) == 'Linux x86_64' ]] || die "the packages are made on Linux on x86-64"
  output=$(realpath -m "${1:-$root/dist}")
  mkdir -p "$output"
}

# bundle_library NAME FOLDER...: copies it, if one of the folders has it, and what it needs of them.
bundle_library() {
  local copy=$bundle/libexec/gpulaunch/lib/$1 folder needed
  for folder in "${@:2}"; do
    [[ -f $folder/$1 && ! -f $copy ]] || continue
    install -D "$folder/$1" "$copy"
    for needed in $("$tool-readelf" -d "$copy" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
      bundle_library "$needed" "${@:2}"
    done
  done
}

# copy_conda_licences PACKAGE...: to $licences, with those of all that is compiled in.
copy_conda_licences() {
  local toolchain=$deps/archive package info
  cp -R "$toolchain/share/licenses/gcc" "$licences/gcc-runtime"
  for package in asio cli11 fmt nlohmann_json "$@"; do
    info=$toolchain/package-info/$(basename "$toolchain/conda-meta/$package"-[0-9]*.json .json)
    cp -R "$info/licenses" "$licences/$package"
    # The recipe says where a library's source is and how it was built, which the LGPL asks for.
    [[ $package != libiconv ]] || cp -R "$info/recipe" "$licences/$package/"
  done
}

use_x86_64_toolchain() {
  local toolchain=$deps/archive
  "$root/scripts/setup" archive
  use_dependencies
  tool=$toolchain/bin/x86_64-conda-linux-gnu
  # This compiler's own specs write its folder into the runpath of all that it links.
  "$tool-c++" -dumpspecs >"$build/specs"
  export CC=$tool-cc CXX=$tool-c++ LDFLAGS="-specs='$build/specs'"
  options+=("-DCMAKE_PREFIX_PATH=$toolchain")

  bundle_library libhwloc.so.15 "$toolchain/lib"
  copy_conda_licences libhwloc libxml2-16 libiconv libzlib
}

use_aarch64_toolchain() {
  local libraries=$deps/aarch64 name package
  "$root/scripts/setup" aarch64
  tool=aarch64-linux-gnu
  export LDFLAGS=-Wl,--allow-shlib-undefined  # hwloc's own needs are met by the bundle.
  options+=(--toolchain "$root/packaging/aarch64.cmake" "-DCMAKE_FIND_ROOT_PATH=$libraries"
    "-DCMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES=$libraries/usr/include/$tool")

  bundle_library libhwloc.so.15 "$libraries"/{usr/,}lib/$tool
  install -D -m 644 -t "$licences/gcc-runtime" /usr/share/doc/gcc-12-cross-base/copyright
  while read -r name package; do
    install -D -m 644 -t "$licences/$name" "$libraries/usr/share/doc/$package/copyright"
    sed -n "s/^$package /On Debian: apt-get source /p" "$libraries/sources" \
      >"$licences/$name/source"
  done <<<"asio libasio-dev
    cli11 libcli11-dev
    fmt libfmt-dev
    nlohmann_json nlohmann-json3-dev
    libhwloc libhwloc15
    libudev libudev1"
}

# use_toolchain ARCHITECTURE: sets $options and the environment for CMake, to build in $build.
use_toolchain() {
  local bundle=$build/bundle
  local licences=$bundle/share/doc/gpulaunch/licenses
  rm -rf "$bundle"
  mkdir -p "$licences"
  # A module or an active conda environment would add its libraries through these.
  unset CFLAGS CXXFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH CMAKE_PREFIX_PATH
  options=(-DGPULAUNCH_SELF_CONTAINED=ON -DGPULAUNCH_EXAMPLES=OFF "-DGPULAUNCH_BUNDLE=$bundle")
  "use_$1_toolchain"
}
