gpulaunch_library(catalog DEPENDS base)
