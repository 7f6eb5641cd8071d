gpulaunch_library(job COLD DEPENDS observe decide verify run diagnose report cluster)
