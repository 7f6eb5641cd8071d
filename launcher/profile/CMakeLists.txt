gpulaunch_library(profile DEPENDS base model process leases checks supervise program)
