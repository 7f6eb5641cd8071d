gpulaunch_library(driver DEPENDS base PRIVATE ${CMAKE_DL_LIBS})
