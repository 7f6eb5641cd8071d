gpulaunch_library(plan DEPENDS base json machine model)
