gpulaunch_library(json DEPENDS base PRIVATE nlohmann_json::nlohmann_json)
