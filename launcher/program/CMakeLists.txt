gpulaunch_library(program DEPENDS base model process)
