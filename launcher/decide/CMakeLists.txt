gpulaunch_library(decide COLD DEPENDS model)
