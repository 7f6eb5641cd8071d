# Compiler settings, and the layout that the build tree shares with an installed prefix.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  # Nothing here gains from -O3, which only takes longer to build.
  string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE_PROGRAM}")
    # pip and rattler-build compile copies of the sources, and rattler-build a copy of the compiler.
    # Without line markers ccache sees no path, so they all share one compile. Debug information
    # would be stale that way. Versions of CMake differ in where they put -std.
    if(CMAKE_BUILD_TYPE STREQUAL Release AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND
        NOT CMAKE_CXX_FLAGS MATCHES "(^| )-g")
      add_compile_options("SHELL:-Xpreprocessor -P")
      # With a plain -MD, ccache would restore the list of another copy's headers, and an edit here
      # would rebuild nothing. In this spelling it leaves the list to the preprocessor.
      string(JOIN " -Xpreprocessor " CMAKE_DEPFILE_FLAGS_CXX
        "-Xpreprocessor -MD" <DEP_FILE> -MT <DEP_TARGET>)
      list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_NODIRECT=1 CCACHE_SLOPPINESS=locale
        CCACHE_IGNOREOPTIONS=-std=c++20 "CCACHE_COMPILERCHECK=%compiler% --version")
    endif()
  endif()
endif()

set(CMAKE_UNITY_BUILD ${GPULAUNCH_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # At -O2 and above, GCC 12 reports these inside std::string and std::optional of correct code.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
  # A unity build makes every source look like a header, where this warning would be right.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()
if(GPULAUNCH_WERROR)
  add_compile_options(-Werror)
endif()

# gpulaunch finds its other parts relative to itself, so these two are not configurable.
set(GPULAUNCH_BIN_DIR bin)
set(GPULAUNCH_PRIVATE_DIR libexec/gpulaunch)

if(GPULAUNCH_SELF_CONTAINED)
  add_compile_options(-ffunction-sections -fdata-sections
    "-ffile-prefix-map=${PROJECT_SOURCE_DIR}=.")
  # Hidden, so that an NCCL which is loaded later binds to the system's libstdc++ and not to this.
  add_link_options(-static-libstdc++ LINKER:--exclude-libs,ALL,--gc-sections,--as-needed)
  # The static libgcc of Debian's cross compiler needs glibc 2.35, and RHEL 9 has 2.34.
  if(NOT CMAKE_CROSSCOMPILING)
    add_link_options(-static-libgcc)
  endif()
  set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
else()
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

find_package(Threads REQUIRED)
