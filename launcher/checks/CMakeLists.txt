gpulaunch_library(checks DEPENDS model plan program)
