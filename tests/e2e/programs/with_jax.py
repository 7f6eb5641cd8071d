"""Prints: rank, world size, local devices, all devices, their kind."""

import jax

jax.distributed.initialize()
assert jax.numpy.arange(4).sum() == 6
print("result", jax.process_index(), jax.process_count(), jax.local_device_count(),
      jax.device_count(), jax.default_backend())
