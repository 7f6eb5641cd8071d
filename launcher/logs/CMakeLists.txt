gpulaunch_library(logs DEPENDS model catalog)
