#pragma once

// The checks of a machine: pure functions of what the probe saw, in tables.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/model/plan.hpp"
#include "launcher/model/program_needs.hpp"

namespace gpulaunch {

/// Who asks decides how bad a fault is.
enum class CheckPurpose {
  launch,     // `run`, which refuses only what is certain to fail.
  preflight,  // `check`
  node,       // `check --node`, which judges every GPU and no job.
};

struct CheckInput {
  const Machine& machine;
  const Plan& plan;  // Without ranks if it was refused.
  const Environment& env;
  CheckPurpose purpose = CheckPurpose::preflight;
  int nodes = 1;
  std::string peer;  // The address of another node, if one is known.
  std::optional<int> expected_gpus;
  bool has_expected_ports = false;  // A good node's snapshot says which should be up.
  bool profiling = false;
  const ProgramFacts* program = nullptr;
  bool visibility_chosen = false;                     // --visible was given.
  bool copies_chosen = false;                         // --no-wrap was given.
  std::optional<std::vector<std::string>> own_words;  // Those typed before the program.
  Reading<std::string> nccl;                          // The version that the job will load.
  ProgramNeeds needs;  // Of `program`, if the plan has GPUs: see planned_capabilities.
  std::optional<Finding> missing_script;  // A launch has refused that before it came to the checks.
};

/// Unavailable, with the reason, where nothing could be checked.
using CheckAnswer = Reading<Findings>;
inline constexpr const char* no_gpus_chosen = "no GPUs were chosen";
inline constexpr const char* fix_for_lost_gpu =
    "use another node; an administrator can look for Xid 79 with `dmesg | grep NVRM`, then reboot "
    "this one";

struct Check {
  std::string_view name;
  std::string_view title;
  std::vector<FindingId> ids;  // Of its findings.
  CheckAnswer (*run)(const CheckInput&) = nullptr;
  bool judges_node = false;  // Whether what it finds is the node's fault, and not a job's.
};

struct CheckResult {
  std::string name;
  std::optional<std::string> unknown;  // Why it could not be made.
  Findings findings;
  std::string folded_status;  // What it was before its findings went to their causes.

  /// "pass", "warn", "fail" or "unknown".
  [[nodiscard]] std::string_view status() const;
};

// The tables, in the order in which they run. Each is in the file of its name, with its checks.
std::vector<Check> gpu_checks();
std::vector<Check> host_checks();
std::vector<Check> network_checks();
std::vector<Check> program_checks();
Check health_check();

/// What `check` does, in its order. Only those of the tables have a `run`.
std::vector<Check> preflight_checks();
/// Runs the tables. The driver's check comes before planning.
std::vector<CheckResult> run_machine_checks(const CheckInput& input);
/// What a check throws becomes its result.
CheckResult run_check(std::string_view name, const std::function<CheckAnswer()>& check);
Findings findings_of(const std::vector<CheckResult>& results);

/// The cards that answer and that concern the asker: the job's, else those that it could have had.
std::vector<const Gpu*> cards_in_question(const CheckInput& input);
/// The distinct compute capabilities of the plan's GPUs, as far as they are known.
std::vector<DottedPair> planned_capabilities(const Machine& machine, const Plan& plan);
enum class GpuCondition { sound, slow, had_errors, failing };
GpuCondition condition_of(const Gpu& gpu, const Machine& machine);
/// "GPU 2 (0000:3b:00.0)"
std::string name_card(const Gpu& gpu);
/// One of NCCL's variables. Null if it is not set.
const NcclSetting* find_setting(const Host& host, std::string_view name);
/// Whether a switch such as NCCL_P2P_DISABLE is set to anything but 0.
bool is_switched_on(const Host& host, std::string_view name);

// These two are also made on their own: for a command that makes no checks, and for a CPU job.
CheckAnswer check_gpu_count(const CheckInput& input);
CheckAnswer check_command_line(const CheckInput& input);

// These two are made only when they are asked for.
/// Against a good node, as `file` describes it.
CheckAnswer check_expected(const Machine& machine, const Machine& good, const std::string& file);
/// That nothing is left on the GPUs which `env` grants.
CheckAnswer check_idle(const Machine& machine, const Environment& env);

/// Whether this is the Prolog or Epilog of a job without GPUs. Slurm gives it no mask, although the
/// GPUs are other jobs'.
bool is_script_of_cpu_job(const Environment& env);
inline constexpr const char* job_has_no_gpus = "the job was given no GPU";

bool is_port_up(const RdmaPort& port);
/// "up at 400 Gb/s (InfiniBand)", "down (Polling)".
std::string port_state(const RdmaPort& port);

/// The one reason why no GPU of this machine can be used, or nothing. It comes before planning,
/// which has nothing to add to it. A mask that hides every GPU is left to the planner.
/// A driver that works, but slowly, gives a warning.
Findings check_driver(const Machine& machine, const Environment& env);

/// Folds each effect into its cause, which takes on the effect's severity. The lists are taken
/// as one.
void fold_effects(const std::vector<Findings*>& lists);
Findings with_effects_folded(Findings findings);

/// For a command that makes no checks: names a lost GPU only where it is why the planner refused.
Findings with_lost_gpus_blamed(Findings findings, const Machine& machine);

/// Whether the verification may show this warning's effect, so that it is best told after that.
bool awaits_verification(const Finding& finding);

/// The imported packages whose installed version decides whether they can read the plan's masks.
Words packages_that_parse_mask(const ProgramFacts& program, const Plan& plan);
/// Warns of a framework that this mapping is known to make hang, fail or train alone.
Findings check_frameworks(const ProgramFacts& program, const Plan& plan,
                          const PackageVersions& versions);

}  // namespace gpulaunch
