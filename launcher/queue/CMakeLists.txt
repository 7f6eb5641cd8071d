gpulaunch_library(queue DEPENDS base machine model process leases checks plan supervise job)
