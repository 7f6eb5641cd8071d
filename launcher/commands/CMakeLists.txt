gpulaunch_library(commands COLD DEPENDS job)
