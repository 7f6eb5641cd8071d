gpulaunch_library(supervise DEPENDS base model process report)
