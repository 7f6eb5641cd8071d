cmake_minimum_required(VERSION 3.22)
project(gpulaunch VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Gives each worker its own GPU, verifies them, then starts and watches the job")

option(GPULAUNCH_LAUNCHER "Build the command, its verifier and simulator" ${PROJECT_IS_TOP_LEVEL})
option(GPULAUNCH_EXAMPLES "Build the examples whose libraries are found" ${PROJECT_IS_TOP_LEVEL})
option(GPULAUNCH_TESTS "Build the tests, if GoogleTest is found" ${PROJECT_IS_TOP_LEVEL})
option(GPULAUNCH_UNITY "Compile each folder as one file, which is quicker from cold" ON)
option(GPULAUNCH_SELF_CONTAINED "Link as scripts/make-archive needs: to glibc alone" OFF)
option(GPULAUNCH_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Settings)
include(Targets)

add_subdirectory(runtime)
if(GPULAUNCH_LAUNCHER)
  add_subdirectory(launcher)
  install(FILES LICENSE README.md DESTINATION share/doc/gpulaunch)
  # The pages link to the examples' sources.
  install(DIRECTORY docs examples DESTINATION share/doc/gpulaunch PATTERN __pycache__ EXCLUDE)
endif()
if(GPULAUNCH_EXAMPLES)
  add_subdirectory(examples)
endif()
if(GPULAUNCH_LAUNCHER AND GPULAUNCH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
