gpulaunch_library(verifier DEPENDS base json driver runtime)

file(READ kernels.ptx KERNELS_PTX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS kernels.ptx)
configure_file(kernels_ptx.cpp.in kernels_ptx.cpp @ONLY)
target_sources(gpulaunch_verifier PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/kernels_ptx.cpp")
# Where the host stands in for the kernels, an unoptimised build would spend its time here.
set_source_files_properties(workspace.cpp PROPERTIES COMPILE_OPTIONS -O2)

gpulaunch_program(gpulaunch-verifier ${GPULAUNCH_PRIVATE_DIR} main.cpp DEPENDS verifier)
