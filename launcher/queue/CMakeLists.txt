gpulaunch_library(queue DEPENDS base machine model process probe leases checks plan supervise job)
