gpulaunch_library(verify COLD DEPENDS system cluster verifier)
