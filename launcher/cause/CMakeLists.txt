gpulaunch_library(cause DEPENDS logs process)
