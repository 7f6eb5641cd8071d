include("${CMAKE_CURRENT_LIST_DIR}/gpulaunchTargets.cmake")
