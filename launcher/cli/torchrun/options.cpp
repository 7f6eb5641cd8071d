#include <fmt/core.h>

#include <algorithm>

#include "launcher/cli/job_options.hpp"
#include "launcher/cli/torchrun/request.hpp"
#include "runtime/base/text.hpp"

namespace gpulaunch {
namespace {

void read_workers(const std::string& typed, TorchrunRequest& torchrun) {
  torchrun.workers = parse_integer<int>(trim(typed));
  if (torchrun.workers) {
    torchrun.counted = WorkerCount::number;
    torchrun.workers = read_integer(typed, 1);
  } else if (typed == "gpu" || typed == "cpu") {
    torchrun.counted = typed == "gpu" ? WorkerCount::gpus : WorkerCount::cpus;
  } else if (typed == "auto") {
    torchrun.counted = WorkerCount::gpus_or_cpus;
  } else {
    throw Failure("a whole number from 1, gpu, cpu or auto");
  }
}

bool read_backend(const std::string& typed) {
  if (is_one_of(typed, "static c10d")) return typed == "c10d";
  reject_unsupported("--rdzv-backend " + typed, "--rdzv-backend c10d, or static");
}

Binding read_binding(const std::string& typed) {
  if (is_one_of(typed, "node exclusive")) return typed == "node" ? Binding::numa : Binding::cores;
  reject_unsupported("--numa-binding " + typed, "--numa-binding node, or exclusive");
}

std::set<int> read_local_ranks(const std::string& typed) {
  if (typed.empty()) return {};
  const std::vector<int> ranks = must_be(parse_ranges(typed), "local ranks, such as 0 or 0,2");
  return {ranks.begin(), ranks.end()};
}

void add_node_options(Options& options, TorchrunRequest& torchrun, JobRequest& job) {
  options.group("torchrun's options: workers and nodes");
  options.value("--nproc-per-node", "N|gpu|cpu|auto", "Workers on each node. Default: 1.",
                [&](const std::string& typed) { read_workers(typed, torchrun); });
  options.value("--nnodes", "N|MIN:MAX", "Nodes in the job. Default: 1.",
                [&](const std::string& typed) { read_node_range(typed, job.cluster); });
  options.integer("--node-rank", "This node's number.", torchrun.node_rank, 0);
  options.set("--master-addr", "HOST", "Node 0.", torchrun.master_addr);
  options.integer("--master-port", "Default: a free one; with several nodes, 29500.",
                  torchrun.master_port, 0, UINT16_MAX);
  options.flag("--standalone", "One node, on a free port.", torchrun.standalone);
  options.set("--rdzv-backend", "static|c10d", "Default: static.", torchrun.is_c10d, read_backend);
  options.set("--rdzv-endpoint", "HOST:PORT", "Where the nodes meet.", torchrun.endpoint);
  options.set("--rdzv-id", "ID", "The job's name.", job.identity.run_id);
  options.set("--rdzv-conf", "KEY=VALUE,...",
              "The timeouts for joining, last_call_timeout and is_host.",
              torchrun.rendezvous_settings);
  options.set("--local-addr", "HOST", "This node's address.", torchrun.local_addr);
  add_max_restarts_option(options, job);
  options.duration("--shutdown-timeout", "The same as --grace.", job.grace);
}

void add_worker_options(Options& options, TorchrunRequest& torchrun, JobRequest& job) {
  options.group("torchrun's options: the script and its output");
  options.flag("-m,--module", "SCRIPT is a module.", torchrun.module);
  options.flag("--no-python", "SCRIPT is a program.", torchrun.no_python);
  options.flag("--run-path", "SCRIPT is a Python file, whatever else is said.", torchrun.run_path);
  options.flag("--use-env", "The worker's number is in LOCAL_RANK alone. That is the default.",
               torchrun.passes_local_rank, false);
  options.flag("--pass-local-rank",
               "Also give SCRIPT --local-rank=N, as torch.distributed.launch does.",
               torchrun.passes_local_rank);
  options.flag("--virtual-local-rank", "A worker sees only its GPU, as LOCAL_RANK 0.",
               torchrun.virtual_local_rank);
  options.set("--role", "NAME", "ROLE_NAME.", job.identity.role);
  options.set("--numa-binding", "node|exclusive", "The same as --bind numa and --bind cores.",
              job.plan.bind, read_binding);

  WorkerLogs& logs = torchrun.logs;
  options.set("--log-dir", "DIR", "For DIR/ID_*/attempt_N/LOCAL_RANK/stdout.log.", logs.folder);
  options.set("-r,--redirects", "STREAMS",
              "To files only: 1 stdout, 2 stderr, 3 both; or by rank, 0:1,1:3.", logs.redirected,
              StreamChoice::parse);
  options.set("-t,--tee", "STREAMS", "To files and to the console.", logs.teed,
              StreamChoice::parse);
  options.set("--log-line-prefix-template", "TEXT",
              "For --tee, with ${role_name}, ${local_rank}, ${rank} and ${hostname}.", logs.prefix);
  options.set("--local-ranks-filter", "LIST", "Whose output reaches the console.", logs.shown,
              read_local_ranks);
}

void add_other_options(Options& options, TorchrunRequest& torchrun) {
  options.set("--print-completion", "SHELL", "", torchrun.completion_shell);
  options.value("--monitor-interval", "SECONDS", "", read_duration);
  options.value("--start-method", "METHOD", "", [](const std::string& typed) {
    if (!is_one_of(typed, "spawn fork forkserver")) throw Failure("spawn, fork or forkserver");
  });

  const auto refuse = [&](const std::string& name, const char* usual, const char* instead) {
    options.value(name, "VALUE", "", [=](const std::string& typed) {
      if (typed != usual) reject_unsupported(name, instead);
    });
  };
  refuse("--event-log-handler", "null", "leave it out; --report FILE keeps the job's record");
  refuse("--logs-specs", "default", "leave it out, and use --log-dir with --tee or --redirects");
  refuse("--duplicate-stdout-filters", "", "--tee 1 --log-dir DIR, and grep the files");
  refuse("--duplicate-stderr-filters", "", "--tee 2 --log-dir DIR, and grep the files");
  refuse("--signals-to-handle", "SIGTERM,SIGINT,SIGHUP,SIGQUIT",
         "leave it out: those four, USR1 and USR2 are always passed on");
}

/// The only one of torchrun's options that begins so.
const Option* complete(const std::string& start, const Options& options) {
  const Option* found = nullptr;
  for (const Option& option : options.all) {
    if (!option.group.starts_with("torchrun") || !option.names.back().starts_with(start)) continue;
    if (found != nullptr) {
      reject_usage(
          fmt::format("{} could be {} or {}", start, found->names.back(), option.names.back()),
          "write the option out");
    }
    found = &option;
  }
  return found;
}

}  // namespace

void add_torchrun_options(Options& options, TorchrunRequest& torchrun, JobRequest& job) {
  add_node_options(options, torchrun, job);
  add_worker_options(options, torchrun, job);
  add_other_options(options, torchrun);
  constexpr std::string_view without_variable =
      "--use-env --pass-local-rank --numa-binding --print-completion";
  for (Option& option : options.all) {
    if (!is_one_of(option.names.back(), without_variable)) option.site_default("PET_");
  }
}

ParsedWords parse_torchrun_words(const Options& options, Words words) {
  for (size_t i = 0; i < words.size() && words[i].starts_with('-') && words[i] != "--"; ++i) {
    std::string& word = words[i];
    const size_t end = std::min(word.find('='), word.size());
    const bool has_value = end < word.size();
    std::string name = word.substr(0, end);
    if (name.starts_with("--")) std::replace(name.begin(), name.end(), '_', '-');
    const Option* option = options.find(name);
    if (option == nullptr && name.starts_with("--")) {
      option = complete(name, options);
      if (option != nullptr) name = option->names.back();
    }
    word.replace(0, end, name);
    if (option != nullptr && option->takes_value() && !has_value) ++i;
  }
  ParsedWords parsed = parse_words(options, words, true);
  // torchrun's argparse drops the first "--", also where it directly follows the script.
  Words& script = parsed.operands;
  if (script.size() > 1 && script[1] == "--") std::swap(script[0], script[1]);
  return parsed;
}

}  // namespace gpulaunch
