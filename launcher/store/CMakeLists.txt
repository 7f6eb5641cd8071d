gpulaunch_library(store DEPENDS base process runtime)
