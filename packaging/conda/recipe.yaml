# scripts/make-conda builds this, and gives it the version that CMakeLists.txt has.
package:
  name: gpulaunch
  version: ${{ env.get("GPULAUNCH_VERSION") }}

source:
  path: ../..

build:
  number: 0
  script:
    env:
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
      GPULAUNCH_BUNDLE: ${{ env.get("GPULAUNCH_BUNDLE") }}  # The licences of what is compiled in.
    content:
      # The archive's flags and no others, so that all of the packages hold the same code.
      - unset CFLAGS CXXFLAGS
      - cmake -S . -B build -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release
        "-DCMAKE_INSTALL_PREFIX=$PREFIX" -DGPULAUNCH_SELF_CONTAINED=ON -DGPULAUNCH_EXAMPLES=OFF
        -DGPULAUNCH_TESTS=OFF "-DGPULAUNCH_BUNDLE=$GPULAUNCH_BUNDLE"
      - cmake --build build --parallel "$CPU_COUNT"
      - cmake --install build --strip

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake
    - ninja
  host:
    - asio
    - cli11
    - fmt
    - libhwloc
    - nlohmann_json
  # All but hwloc are linked statically. Its own exact pin would fight that of a user's PyTorch.
  ignore_run_exports:
    by_name: [fmt, libgcc, libstdcxx, libhwloc]
  run:
    - libhwloc >=2.9,<3

tests:
  - script:
      - gpulaunch --simulate pcie-4 -n 4 true

about:
  summary: Gives each worker its own GPU, verifies them, then starts and watches the job
  license: Apache-2.0
  license_file: LICENSE
