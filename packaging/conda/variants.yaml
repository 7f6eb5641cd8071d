# As for the archive: the oldest compiler that builds gpulaunch, and CentOS 7's glibc.
cxx_compiler: [gxx]
cxx_compiler_version: ["12"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.17"]
