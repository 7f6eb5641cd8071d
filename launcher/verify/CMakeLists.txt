gpulaunch_library(verify DEPENDS base json machine model process report store cluster
  supervise verifier)
