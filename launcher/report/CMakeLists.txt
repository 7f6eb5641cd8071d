gpulaunch_library(report DEPENDS base json machine model)
