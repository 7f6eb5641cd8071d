gpulaunch_library(logs DEPENDS model)
