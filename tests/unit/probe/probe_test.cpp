#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "launcher/observe/probe/child/host.hpp"
#include "launcher/observe/probe/message.hpp"
#include "launcher/system/leases/leases.hpp"
#include "runtime/base/files.hpp"

namespace gpulaunch {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::FieldsAre;
using testing::IsEmpty;

class FakeRoot : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }
  void put(const std::string& path, std::string_view text) const {
    make_folders(folder_of(root + path));
    write_file(root + path, text);
  }

  std::string root = testing::TempDir() + "gpulaunch-root-" + std::to_string(::getpid());
};

TEST_F(FakeRoot, TheRecordedProcfsGivesTheModulesVersionAndParameters) {
  const std::string recorded = read_file("tests/recorded/procfs.txt").value_or("");
  for (const std::string path : {"/proc/driver/nvidia/version", "/proc/driver/nvidia/params"}) {
    const size_t start = recorded.find('\n', recorded.find(path)) + 1;
    put(path, recorded.substr(start, recorded.find("==>", start) - start));
  }
  const Host host = read_host({}, root);
  EXPECT_EQ(host.module_version, Reading<std::string>("580.178.04"));
  EXPECT_EQ(host.module_parameters.at("RmProfilingAdminOnly"), "0");
}

TEST_F(FakeRoot, MissingFilesAreUnknownAndNotZero) {
  Host host = read_host({}, root);
  read_hardware_facts(host, root);
  EXPECT_EQ(known(host.module_version), nullptr);
  EXPECT_EQ(known(host.memory_mib), nullptr);
  EXPECT_EQ(known(host.shm_mib), nullptr);
  EXPECT_EQ(known(host.nvidia_pci_devices), nullptr);
}

TEST_F(FakeRoot, CountsGpusButNotTheirAudioFunctions) {
  for (const auto& [address, kind] : {std::pair{"0", "0x030200\n"}, {"1", "0x040300\n"}}) {
    const std::string device = std::string("/sys/bus/pci/devices/0000:3b:00.") + address;
    put(device + "/vendor", "0x10de\n");
    put(device + "/class", kind);
    put(device + "/iommu_group/type", "identity\n");
  }
  Host host;
  read_hardware_facts(host, root);
  EXPECT_EQ(host.nvidia_pci_devices, Reading<int>(1));
  EXPECT_EQ(host.iommu, Reading<std::string>("passthrough"));
}

TEST_F(FakeRoot, ReadsRdmaPortsAndTheirStates) {
  put("/sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
  put("/sys/class/infiniband/mlx5_1/ports/1/state", "1: DOWN\n");
  put("/sys/class/infiniband/mlx5_0/ports/1/phys_state", "5: LinkUp\n");
  put("/sys/class/infiniband/mlx5_0/ports/1/link_layer", "InfiniBand\n");
  put("/sys/class/infiniband/mlx5_0/ports/1/rate", "2.5 Gb/sec (1X SDR)\n");
  put("/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "3\n");
  put("/sys/class/infiniband/mlx5_1/ports/1/counters/link_downed", "N/A (no PMA)\n");
  const auto none = std::nullopt;
  Host host = read_host({}, root);
  read_port_details(host, root);
  EXPECT_THAT(host.rdma_ports,
              ElementsAre(FieldsAre("mlx5_0", 1, true, "LinkUp", "InfiniBand", 2.5, 3U),
                          FieldsAre("mlx5_1", 1, false, none, none, none, none)));
}

TEST_F(FakeRoot, TheKernelsCommandLineLosesItsCredentials) {
  put("/proc/cmdline", "iommu=pt rd.iscsi.password=x netroot=iscsi:a:b@c quiet -- init words\n");
  EXPECT_EQ(read_host({}, root).kernel_command_line, Reading<std::string>("iommu=pt quiet"));
}

TEST_F(FakeRoot, TheEnvironmentWinsOverTheUsersNcclFileAndThatOverTheSystems) {
  put("/home/.nccl.conf", "# mine\nNCCL_A=user\nNCCL_B=user\n");
  put("/etc/nccl.conf", "NCCL_B=system\nNCCL_C=system");
  EXPECT_THAT(read_host({{"HOME", root + "/home"}, {"NCCL_A", "env"}}, root).nccl_settings,
              ElementsAre(FieldsAre("NCCL_A", "env", ""),
                          FieldsAre("NCCL_B", "user", root + "/home/.nccl.conf:3"),
                          FieldsAre("NCCL_C", "system", root + "/etc/nccl.conf:2")));
}

TEST(ProbeMessages, MergeAroundForeignLinesAndACutOne) {
  const ProbeMessage merged = merge_messages(
      "{\"call\":\"a\",\"driver\":\"1\"}\nnoise\n{\"call\":\"b\"}\n{\"finished\":tr");
  EXPECT_EQ(merged.call, "b");
  EXPECT_EQ(merged.driver, "1");
  EXPECT_FALSE(merged.finished);
}

Environment scope(const Environment& more = {}) {
  return overlay({{"GPULAUNCH_LEASE_SCOPE", "unit-" + std::to_string(::getpid())}}, more);
}

TEST(Leases, NameTheirHolderAndEndWithIt) {
  const Leases observer(scope());
  {
    Leases holder(scope());
    ASSERT_TRUE(
        holder.take({{.uuid = "GPU-a", .pid = 7, .ranks = "0,2", .command = "./a b\nc"}}, false));
    EXPECT_THAT(observer.held_by_others({"GPU-a", "GPU-b"}),
                ElementsAre(FieldsAre("GPU-a", 7, testing::Not(IsEmpty()), "0,2", "./a b\\nc", 1,
                                      std::nullopt)));
    EXPECT_THAT(holder.held_by_others({"GPU-a"}), IsEmpty());
  }
  EXPECT_THAT(observer.held_by_others({"GPU-a"}), IsEmpty());
}

TEST(Leases, AreTakenAllOrNone) {
  Leases first(scope());
  Leases second(scope());
  ASSERT_TRUE(first.take({{"GPU-b"}}, false));
  EXPECT_FALSE(second.take({{"GPU-a"}, {"GPU-b"}}, false));
  EXPECT_THAT(first.held_by_others({"GPU-a"}), IsEmpty());
}

TEST(Leases, KeepASharedGpuBusyAfterItsFirstHolderHasGone) {
  Leases sharer(scope());
  {
    Leases first(scope());
    ASSERT_TRUE(first.take({{"GPU-a", 1}}, false));
    ASSERT_TRUE(sharer.take({{"GPU-a", 2}}, true));
  }
  Leases third(scope());
  EXPECT_FALSE(third.take({{"GPU-a", 3}}, false));
  EXPECT_THAT(third.held_by_others({"GPU-a"}), ElementsAre(Field(&Lease::pid, 2)));
}

TEST(Leases, OfASimulatedMachineDoNotTouchRealGpus) {
  Leases simulated(scope({{"GPULAUNCH_SIMULATE", "snapshot.json"}}));
  ASSERT_TRUE(simulated.take({{"GPU-a"}}, false));
  EXPECT_THAT(Leases(scope()).held_by_others({"GPU-a"}), IsEmpty());
}

TEST(Leases, InsideARankAreSharedOutAfreshForItsOwnGpusAlone) {
  Leases outer(scope());
  ASSERT_TRUE(outer.take({{"GPU-a"}, {"GPU-b"}}, false));
  const Environment rank = scope({{"GPULAUNCH_RANK", "0"}, {"GPULAUNCH_GPU_UUID", "GPU-a"}});
  Leases inner(rank);
  EXPECT_FALSE(inner.take({{"GPU-b"}}, false));
  EXPECT_TRUE(inner.take({{"GPU-a"}}, false));
  EXPECT_FALSE(Leases(rank).take({{"GPU-a"}}, false));
}

TEST(Leases, YieldToASchedulersGrantButStillDivideIt) {
  Leases outsider(scope());
  ASSERT_TRUE(outsider.take({{"GPU-a"}}, false));
  EXPECT_FALSE(Leases(scope({{"SLURM_JOB_ID", "7"}})).take({{"GPU-a"}}, false));

  const Environment granted = scope({{"SLURM_JOB_ID", "7"}, {"CUDA_VISIBLE_DEVICES", "0,1"}});
  Leases step(granted);
  EXPECT_TRUE(step.take({{"GPU-a"}, {"GPU-b"}}, false));
  EXPECT_FALSE(Leases(granted).take({{"GPU-b"}}, false));
  EXPECT_FALSE(Leases(scope()).take({{"GPU-b"}}, false));
}

TEST(Leases, GoOnWithoutALockThatIsNeverReleased) {
  const Descriptor stuck = Leases(scope()).lock();
  ASSERT_TRUE(stuck);
  Leases leases(scope());
  EXPECT_FALSE(leases.lock());
  EXPECT_TRUE(leases.take({{"GPU-a"}}, false));
}

TEST(Leases, GiveANoteWhereNoSocketCanBeMade) {
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  const rlimit none{0, before.rlim_max};
  Leases leases(scope());
  ::setrlimit(RLIMIT_NOFILE, &none);
  const bool taken = leases.take({{"GPU-a"}}, false);
  ::setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_TRUE(taken);
  EXPECT_THAT(leases.note(),
              testing::Optional(Field(&Finding::id, FindingId("leases-unavailable"))));
}

}  // namespace
}  // namespace gpulaunch
