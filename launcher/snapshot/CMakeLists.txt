gpulaunch_library(snapshot DEPENDS base json machine model report job)
