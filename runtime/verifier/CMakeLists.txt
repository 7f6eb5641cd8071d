gpulaunch_library(verifier DEPENDS base json driver machine runtime)
gpulaunch_embed(gpulaunch_verifier kernels.ptx deep/deep.ptx deep/tensor.ptx)
# Where the host stands in for the kernels, an unoptimised build would spend its time here.
set_source_files_properties(workspace.cpp PROPERTIES COMPILE_OPTIONS -O2)

gpulaunch_program(gpulaunch-verifier ${GPULAUNCH_PRIVATE_DIR} main.cpp DEPENDS verifier)
