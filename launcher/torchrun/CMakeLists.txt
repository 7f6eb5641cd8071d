gpulaunch_library(torchrun DEPENDS base model process cluster supervise python job)
