# What users' programs link, as gpulaunch::runtime. It needs only the standard library.
add_library(gpulaunch_runtime STATIC
  distinct.cpp gather_transport.cpp socket_transport.cpp world.cpp
  $<TARGET_OBJECTS:gpulaunch_wire>)
add_library(gpulaunch::runtime ALIAS gpulaunch_runtime)
set_target_properties(gpulaunch_runtime PROPERTIES EXPORT_NAME runtime)
target_compile_features(gpulaunch_runtime PUBLIC cxx_std_17)
target_include_directories(gpulaunch_runtime
  PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>" "$<INSTALL_INTERFACE:include>"
  PRIVATE "${PROJECT_SOURCE_DIR}")
set_property(GLOBAL APPEND PROPERTY GPULAUNCH_LIBRARIES gpulaunch_runtime)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gpulaunchConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS gpulaunch_runtime EXPORT gpulaunch ARCHIVE DESTINATION lib)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/runtime/include/" DESTINATION include)
install(EXPORT gpulaunch NAMESPACE gpulaunch:: FILE gpulaunchTargets.cmake
  DESTINATION lib/cmake/gpulaunch)
install(FILES gpulaunchConfig.cmake "${CMAKE_CURRENT_BINARY_DIR}/gpulaunchConfigVersion.cmake"
  DESTINATION lib/cmake/gpulaunch)
