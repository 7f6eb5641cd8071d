gpulaunch_library(model DEPENDS base json machine)
