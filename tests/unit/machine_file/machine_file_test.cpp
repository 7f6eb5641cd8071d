#include "runtime/machine/machine_file.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "launcher/commands/snapshot/compare.hpp"
#include "launcher/commands/snapshot/redact.hpp"
#include "runtime/base/error.hpp"
#include "runtime/base/text.hpp"
#include "runtime/json/codec.hpp"
#include "runtime/simulator/visible_devices.hpp"

namespace gpulaunch {
namespace {

std::string format_machine_file(const MachineFile& file) {
  return encode(file).set("format", encode(1)).pretty();
}

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view two_gpus = R"({"format": 1, "driver": "580.178.04", "cuda": "13.0",
 "gpus": [{"name": "NVIDIA H100 80GB HBM3", "compute_capability": "9.0", "memory_mib": 81559},
          {"name": "NVIDIA H100 80GB HBM3", "compute_capability": "9.0", "memory_mib": 81559}]})";

constexpr std::string_view eventful = R"({"format": 1, "cuda_order": [2, 0], "nccl": "2.30.1",
 "environment": {"CUDA_VISIBLE_DEVICES": "GPU-5e1f,1", "NCCL_DEBUG_FILE": "/home/a/log"},
 "gpus": [{"uuid": "GPU-5e1f0a7c-3b42-4d19-8c6e-90a1b2c3d4e5", "pci": "0000:3b:00.0",
           "links": [{"peer": 1, "nvlinks": 4}], "numa_node": 1, "processes": [{"pid": 7}]},
          {"mig_slices": [{}, {"memory_mib": 4864}]}, {"lost": "GPU is lost", "minor": {"unknown": "x"}}],
 "host": {"kernel_command_line": "iommu=pt ro", "interfaces": [{"name": "a", "addresses": ["10.0.0.1/8"]}]},
 "startup": [{"phase": "cuInit", "gpu": 0, "wall_s": 2.5}],
 "faults": [{"call": "ncclAllReduce", "gpu": 0, "peer": 1, "hang": true, "unless": "A=1"}]})";

std::string complaint(std::string_view text) {
  try {
    parse_machine_file(text);
  } catch (const Failure& failure) {
    return failure.what();
  }
  return "accepted";
}

std::string complaint_about(const std::string& members) {
  return complaint(R"({"format": 1, )" + members + "}");
}

TEST(MachineFile, GivesAHealthyMachineForWhatIsLeftOut) {
  const MachineFile file = with_defaults(parse_machine_file(two_gpus), "node");
  const auto& gpus = file.machine.gpus;
  EXPECT_NE(gpus[0].uuid, gpus[1].uuid);
  EXPECT_LT(gpus[0].pci, gpus[1].pci);
  EXPECT_EQ(gpus[1].free_mib, Reading<uint64_t>(uint64_t{81559}));
  EXPECT_EQ(gpus[1].links.at(0).p2p, Reading<bool>(true));
  EXPECT_THAT(file.cuda_order, ElementsAre(0, 1));
}

TEST(MachineFile, PlaysDifferentGpusOnDifferentHosts) {
  const auto uuid_on = [](const char* host) {
    return with_defaults(parse_machine_file(two_gpus), host).machine.gpus[0].uuid;
  };
  EXPECT_EQ(uuid_on("node1"), uuid_on("node1"));
  EXPECT_NE(uuid_on("node1"), uuid_on("node2"));
}

TEST(MachineFile, KeepsWhatItCallsUnknownAndMirrorsALink) {
  const MachineFile file = with_defaults(parse_machine_file(eventful), "node");
  EXPECT_EQ(known(file.machine.gpus[2].minor), nullptr);
  EXPECT_EQ(file.machine.gpus[1].links.at(0).nvlinks, 4);
  EXPECT_THAT(file.cuda_order, ElementsAre(2, 0, 1));
}

TEST(MachineFile, ReadsTheSameWithABomCrlfAndUnknownFields) {
  std::string dressed = "\xef\xbb\xbf{\"rack\": {\"row\": [4]},";
  for (const char byte : two_gpus.substr(1)) dressed += byte == '\n' ? "\r\n" : std::string{byte};
  EXPECT_EQ(format_machine_file(parse_machine_file(dressed)),
            format_machine_file(parse_machine_file(two_gpus)));
}

TEST(MachineFile, NamesThePlaceOfWhatIsWrong) {
  EXPECT_THAT(complaint(" \n"), HasSubstr("empty"));
  EXPECT_THAT(complaint("{\"format\": 1,\n \"gpus\": [,]}"), HasSubstr("line 2, column 11"));
  EXPECT_THAT(complaint(R"({"format": 2, "gpus": 7})"), HasSubstr("newer gpulaunch"));
  EXPECT_THAT(complaint(R"({"gpus": []})"), HasSubstr("format is missing"));
  EXPECT_THAT(complaint("\xff\xfe{"), HasSubstr("UTF-16"));
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {R"("gpu": [{}])", "gpus is missing"},
      {R"("gpus": [{}, {"memory_mib": "80G"}])", "gpus[1].memory_mib"},
      {R"("gpus": [{"memory_mib": 8, "free_mib": 9}])", "gpus[0].free_mib"},
      {R"("gpus": [{"uuid": "GPU-1"}])", "gpus[0].uuid"},
      {R"("gpus": [{"pci": "0000:01:00.0"}, {"pci": "0000:01:00.0"}])", "gpus[1].pci"},
      {R"("gpus": [{"links": [{"peer": 3}]}])", "gpus[0].links[0].peer"},
      {R"("gpus": [], "cuda": "latest")", "cuda is \"latest\""},
      {R"("gpus": [{}], "cuda_order": [0, 0])", "cuda_order[1]"},
      {R"("gpus": [], "faults": [{"call": "cuInit", "eror": 9}])", "faults[0] does nothing"},
      {R"("gpus": [], "faults": [{"call": "cuInit", "gpu": 0, "hang": true}])", "faults[0].gpu"},
  };
  for (const auto& [members, place] : mistakes)
    EXPECT_THAT(complaint_about(members), HasSubstr(place));
}

TEST(MachineFile, StatesItsLimits) {
  EXPECT_THAT(complaint(std::string(max_machine_file_bytes + 1, ' ')), HasSubstr("4 MiB"));
  EXPECT_THAT(complaint_about("\"gpus\": " + std::string(100000, '[')), HasSubstr("gpus nests"));
  EXPECT_THAT(complaint_about("\"gpus\": [" + join(std::vector<std::string>(65, "{}"), ",") + "]"),
              HasSubstr("64 at most"));
}

TEST(BuiltInMachines, OrderTheWorkstationsCardsUnlikeNvidiaSmi) {
  EXPECT_THAT(load_machine_file("workstation-2").cuda_order, ElementsAre(1, 0));
}

// Truncates, deletes, repeats or splices, or puts an awkward value where a value is.
std::string mutate(std::string text, std::mt19937& random) {
  const std::vector<std::string> values{
      "-1",    "0",    "1",    "63",   "2147483647", "9223372036854775807",
      "1e308", "null", "true", "\"\"", "\"9\"",      "\"MIG-GPU-\"",
      "\":\"", "[]",   "[{}]", "{}",   "[0,0]",      R"({"unknown":"?"})"};
  const auto below = [&](size_t limit) { return random() % std::max<size_t>(limit, 1); };
  const size_t at = below(text.size());
  switch (below(12)) {
    case 0:
      return text.substr(0, at);
    case 1:
      return text.erase(at, below(20));
    case 2:
      return text.insert(at, text.substr(below(text.size()), below(200)));
    case 3:
      return text.replace(at, 1, 1, static_cast<char>(random()));
    default:
      break;
  }
  const size_t colon = text.find("\": ", at);
  if (colon == std::string::npos) return text;
  return text.insert(colon + 3, values[below(values.size())] + ", \"was\": ");
}

// GPULAUNCH_FUZZ_RUNS makes it longer, and --gtest_random_seed with --gtest_shuffle varies it.
TEST(MachineFileFuzz, EveryTextIsRefusedOrGivesAMachineThatCanBeUsedAndWrittenBack) {
  const char* asked = std::getenv("GPULAUNCH_FUZZ_RUNS");
  const int runs = parse_integer<int>(asked != nullptr ? asked : "").value_or(1500);
  std::mt19937 random(static_cast<unsigned>(GTEST_FLAG_GET(random_seed)));
  const std::vector<std::string> seeds{
      std::string(two_gpus), std::string(eventful),
      format_machine_file(with_defaults(parse_machine_file(eventful), "node"))};
  const MachineFile original = parse_machine_file(eventful);
  int accepted = 0;
  for (int run = 0; run < runs; ++run) {
    std::string text = seeds[random() % seeds.size()];
    for (auto edits = 1 + random() % 2; edits > 0; --edits) text = mutate(text, random);
    if (complaint(text) != "accepted") continue;
    ++accepted;
    SCOPED_TRACE(text);
    const MachineFile file = parse_machine_file(text);
    const std::string written = format_machine_file(file);
    ASSERT_EQ(format_machine_file(parse_machine_file(written)), written);
    const MachineFile whole = with_defaults(file, "node");
    simulator::visible_devices(whole, whole.environment);
    compare_machines({original, file});
    ASSERT_EQ(complaint(format_machine_file(anonymous(without_secrets(file)))), "accepted");
  }
  EXPECT_GT(accepted, runs / 20);  // Else the mutations would be testing the JSON parser alone.
}

}  // namespace
}  // namespace gpulaunch
