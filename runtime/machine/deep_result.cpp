#include "runtime/machine/deep_result.hpp"

#include "runtime/json/codec.hpp"

namespace gpulaunch {

void describe(Fields& field, BadWord& word) {
  field("address", word.address);
  field("expected", word.expected);
  field("found", word.found);
}

void describe(Fields& field, WrongSm& wrong) {
  field("sm", wrong.sm);
  field("unit", wrong.unit);
  field("wrong", wrong.wrong);
}

void describe(Fields& field, PeerCopy& copy) {
  field("gpu", copy.gpu);
  field("kind", copy.kind);
  field("nvlinks", copy.nvlinks);
  field("gbps", copy.gbps);
  field("bad_words", copy.bad_words);
}

void describe(Fields& field, DeepResult& result) {
  field("host", result.host);
  field("gpu", result.gpu);
  field("uuid", result.uuid);
  field("name", result.name);
  field("untested", result.untested);
  field("memory_mib", result.memory_mib);
  field("tested_mib", result.tested_mib);
  field("bad_words", result.bad_words);
  field("first_bad_words", result.first_bad_words);
  field("bad_host_words", result.bad_host_words);
  field("sms", result.sms);
  field("tested_sms", result.tested_sms);
  field("wrong_sms", result.wrong_sms);
  field("memory_gbps", result.memory_gbps);
  field("copy_gbps", result.copy_gbps);
  field("memory_peak_gbps", result.memory_peak_gbps);
  field("fp32_tflops", result.fp32_tflops);
  field("fp32_peak_tflops", result.fp32_peak_tflops);
  field("fp64_tflops", result.fp64_tflops);
  field("tensor_tflops", result.tensor_tflops);
  field("from_host_gbps", result.from_host_gbps);
  field("to_host_gbps", result.to_host_gbps);
  field("peers", result.peers);
  field("sm_mhz", result.sm_mhz);
  field("sm_max_mhz", result.sm_max_mhz);
  field("memory_mhz", result.memory_mhz);
  field("temperature_c", result.temperature_c);
  field("slowdowns", result.slowdowns);
  field("pcie_width", result.pcie_width);
  field("pcie_generation", result.pcie_generation);
  field("pcie_max_width", result.pcie_max_width);
  field("pcie_slot_width", result.pcie_slot_width);
  field("pcie_max_generation", result.pcie_max_generation);
}

}  // namespace gpulaunch
