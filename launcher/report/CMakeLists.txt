gpulaunch_library(report COLD DEPENDS system)
gpulaunch_embed(gpulaunch_report record/page.css)
