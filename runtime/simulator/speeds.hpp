#pragma once

// How fast a simulated GPU is. These are models, and no forecast.

#include "runtime/machine/deep_result.hpp"

namespace gpulaunch::simulator {

/// What a snapshot's deep check recorded, and else figures that suit the GPU's generation. It has
/// the count of multiprocessors, the clocks, and every rate but for the peers'.
DeepResult speeds_of(const Gpu& gpu);

/// In GB/s, in one direction.
double pcie_gbs(const Gpu& gpu);
double nvlink_gbs(const Gpu& gpu, int links);
double peer_gbs(const Gpu& from, const Gpu& to);

}  // namespace gpulaunch::simulator
