// The smallest use of the runtime library: gpulaunch -n 4 ./hello

#include <gpulaunch/world.hpp>

#include <iostream>

int main() try {
  auto world = gpulaunch::World::join();
  const auto gpus = world.all_gather(world.gpu_uuid().empty() ? "no GPU" : world.gpu_uuid());
  if (world.rank() != 0) return 0;
  for (int rank = 0; rank < world.size(); ++rank) {
    std::cout << "rank " << rank << " of " << world.size() << " has " << gpus[rank] << '\n';
  }
} catch (const gpulaunch::Error& error) {
  std::cerr << "hello: " << error.what() << '\n';
  return 1;
}
