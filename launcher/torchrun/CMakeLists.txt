gpulaunch_library(torchrun DEPENDS base model supervise python job)
