# The launcher's libraries. All that are missing are named at once, as packages to install.

find_package(fmt 8 QUIET)
find_package(nlohmann_json 3.10 QUIET)
find_package(CLI11 2.1 QUIET)
find_path(ASIO_INCLUDE_DIR asio/io_context.hpp)
find_library(HWLOC_LIBRARY hwloc)
if(HWLOC_LIBRARY)
  find_path(HWLOC_INCLUDE_DIR hwloc.h)
endif()

# gpulaunch_need(VARIABLE DEBIAN_NAME CONDA_NAME)
macro(gpulaunch_need found debian conda)
  if(NOT ${found})
    string(APPEND missing_debian " ${debian}")
    string(APPEND missing_conda " ${conda}")
  endif()
endmacro()

gpulaunch_need(fmt_FOUND libfmt-dev fmt)
gpulaunch_need(nlohmann_json_FOUND nlohmann-json3-dev nlohmann_json)
gpulaunch_need(CLI11_FOUND libcli11-dev cli11)
gpulaunch_need(ASIO_INCLUDE_DIR libasio-dev asio)
gpulaunch_need(HWLOC_INCLUDE_DIR libhwloc-dev libhwloc)
if(missing_debian)
  message(FATAL_ERROR "These libraries are missing, or too old:${missing_conda}\n"
    "  fix: apt-get install${missing_debian}\n"
    "  or:  conda install -c conda-forge cxx-compiler${missing_conda}")
endif()

if(GPULAUNCH_SELF_CONTAINED)
  add_library(gpulaunch_fmt STATIC)
  gpulaunch_add_fmt(gpulaunch_fmt)
  target_include_directories(gpulaunch_fmt SYSTEM
    PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
  set(GPULAUNCH_FMT gpulaunch_fmt)
else()
  set(GPULAUNCH_FMT fmt::fmt)
endif()
