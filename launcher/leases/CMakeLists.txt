gpulaunch_library(leases DEPENDS model process)
