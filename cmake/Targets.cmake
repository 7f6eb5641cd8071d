# One target per folder. A folder may include only the folders that it names in DEPENDS, and what
# those may include. tests/e2e/test_layers.py holds the sources to that.

# gpulaunch_library(NAME [COLD] [DEPENDS targets...] [PRIVATE libraries...])
# Makes gpulaunch_NAME of every source in and under the current folder, but for main.cpp files and
# the subfolders that have a CMakeLists.txt. In a unity build each subfolder is one file.
# COLD is for code with no hot loop: at -O1 it runs as fast, and takes a quarter less to build.
function(gpulaunch_library name)
  cmake_parse_arguments(ARG "COLD" "" "DEPENDS;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
  list(FILTER sources EXCLUDE REGEX "(^|[/_])main\\.cpp$")
  add_library(gpulaunch_${name} STATIC)
  set_target_properties(gpulaunch_${name} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    get_filename_component(folder "${source}" DIRECTORY)
    if(folder STREQUAL "" OR NOT EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt")
      string(MAKE_C_IDENTIFIER "${name}/${folder}" group)
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
      target_sources(gpulaunch_${name} PRIVATE "${source}")
    endif()
  endforeach()
  if(ARG_COLD)
    target_compile_options(gpulaunch_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
  target_include_directories(gpulaunch_${name} PUBLIC "${PROJECT_SOURCE_DIR}")
  list(TRANSFORM ARG_DEPENDS PREPEND gpulaunch_)
  target_link_libraries(gpulaunch_${name} PUBLIC ${ARG_DEPENDS} PRIVATE ${ARG_PRIVATE})
  set_property(GLOBAL APPEND PROPERTY GPULAUNCH_LIBRARIES gpulaunch_${name})
endfunction()

# gpulaunch_embed(TARGET FILE...)
# Lets TARGET's sources include each FILE's text as a string literal, by its name with .inc added.
function(gpulaunch_embed target)
  foreach(path IN LISTS ARGN)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${path}")
    get_filename_component(name "${path}" NAME)
    file(READ "${path}" text)
    file(CONFIGURE OUTPUT "${name}.inc" CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  endforeach()
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
  target_compile_options(${target} PRIVATE -Wno-overlength-strings)
endfunction()

# gpulaunch_program(NAME FOLDER MAIN DEPENDS targets...)
# Puts the program in FOLDER, under the build tree and under the install prefix alike.
function(gpulaunch_program name folder main)
  cmake_parse_arguments(ARG "" "" "DEPENDS" ${ARGN})
  add_executable(${name} ${main})
  list(TRANSFORM ARG_DEPENDS PREPEND gpulaunch_)
  target_link_libraries(${name} PRIVATE ${ARG_DEPENDS})
  set_target_properties(${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}")
  install(TARGETS ${name} RUNTIME DESTINATION "${folder}")
endfunction()

# gpulaunch_add_fmt(TARGET)
# fmt has no static package, so GCC makes its functions from the headers, in one source. Using it
# header-only instead would add three seconds to every file.
function(gpulaunch_add_fmt target)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/fmt.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT "#define FMT_HEADER_ONLY\n#include <fmt/format.h>\n")
  set_source_files_properties("${source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
    COMPILE_OPTIONS "-fkeep-inline-functions;-ffunction-sections")
  target_sources(${target} PRIVATE "${source}")
endfunction()

# gpulaunch_link_cxx_statically(PROGRAM)
# Loading the shared libstdc++ takes a tenth of a launch. The shared libfmt would load it too.
function(gpulaunch_link_cxx_statically program)
  include(CheckLinkerFlag)
  check_linker_flag(CXX -static-libstdc++ GPULAUNCH_HAS_STATIC_LIBSTDCXX)
  if(GPULAUNCH_SELF_CONTAINED OR NOT GPULAUNCH_HAS_STATIC_LIBSTDCXX OR
      NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    return()
  endif()
  gpulaunch_add_fmt(${program})
  target_link_options(${program} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:--exclude-libs,ALL,--gc-sections,--as-needed)
endfunction()
