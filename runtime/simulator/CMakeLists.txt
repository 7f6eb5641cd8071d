# What the stand-ins share. Each links its own copy, and they meet only through libcuda's calls.
gpulaunch_library(simulator DEPENDS driver machine)

# stand_in(FOLDER FILE_NAME [SYMBOL_VERSION])
function(stand_in folder file_name)
  if(NOT TARGET simulated_${folder})
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    add_library(simulated_${folder} OBJECT ${sources})
    target_link_libraries(simulated_${folder} PUBLIC gpulaunch_simulator)
  endif()
  string(MAKE_C_IDENTIFIER "simulated_${file_name}" target)
  set(exports "${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  file(GENERATE OUTPUT "${exports}"
    CONTENT "${ARGV2} { global: cu*; nccl*; nvml*; gpulaunch_*; local: *; };\n")
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE simulated_${folder})
  target_link_options(${target} PRIVATE "LINKER:--version-script=${exports}" "LINKER:-z,nodelete")
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME "${file_name}" PREFIX "" SUFFIX ""
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${GPULAUNCH_PRIVATE_DIR}/simulator")
  install(TARGETS ${target} LIBRARY DESTINATION "${GPULAUNCH_PRIVATE_DIR}/simulator")
  add_dependencies(simulator ${target})
endfunction()

add_custom_target(simulator)
stand_in(nvml libnvidia-ml.so.1)
stand_in(cuda libcuda.so.1)
stand_in(nccl libnccl.so.2)
# cudart's symbols carry its file name as their version.
foreach(file_name IN ITEMS libcudart.so.11.0 libcudart.so.12 libcudart.so.13)
  stand_in(cudart ${file_name} ${file_name})
endforeach()
