gpulaunch_library(machine DEPENDS base json)
