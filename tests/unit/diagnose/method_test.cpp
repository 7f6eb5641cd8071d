// How a log is read, with errors that no signature knows wherever that can be done.

#include "launcher/model/log_separator.hpp"
#include "tests/unit/diagnose/explained.hpp"

namespace gpulaunch {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string launcher_verdict = "srun: error: node7: task 1: Exited with exit code 1\n";
const std::string progress = "step 1 loss 0.5\nstep 2 loss 0.4\n";

TEST(UnknownError, IsItsOwnHeadlineWithTheLastFrameOfTheUsersCode) {
  const Finding finding = explain(
      "[2] Traceback (most recent call last):\n[2]   File \"train.py\", line 7, in <module>\n"
      "[2]   File \"/v/site-packages/x/y.py\", line 9, in g\n[2] x.Odd: the gears are stuck\n");
  EXPECT_EQ(finding.summary, "rank 2 raised x.Odd: the gears are stuck");
  EXPECT_THAT(finding.fix.text(), HasSubstr("train.py:7"));
}

TEST(UnknownError, GivesItsOwnAdviceWholeAsTheFix) {
  const std::string advice = "Please set gears=" + std::string(300, 'x') + " to loosen them.";
  EXPECT_EQ(
      explain(traceback("", "ValueError: They are stuck.\n" + advice + " Please report this."))
          .fix.text(),
      advice);
}

TEST(UnknownError, IsFoundInCppInAnExcerptAndBeforeALaunchersVerdict) {
  for (const std::string& log :
       {std::string(
            "terminate called after throwing an instance of 'Odd'\n  what():  stuck gears\n"),
        std::string("  File \"a.py\", line 3, in f\n    g()\nValueError: stuck gears\n"),
        progress + "ERROR: stuck gears\n" + launcher_verdict}) {
    const Finding finding = explain(log);
    EXPECT_EQ(finding.id.name(), "program-error") << log;
    EXPECT_THAT(finding.summary, HasSubstr("stuck gears"));
    EXPECT_FALSE(finding.fix.empty());
  }
}

TEST(UnknownError, KeepsTheWordsThatTellMost) {
  EXPECT_THAT(explain(traceback("", "AssertionError")).summary, HasSubstr("step()"));
  EXPECT_THAT(explain(traceback("", "OSError: " + std::string(400, 'x') + " stuck gears")).summary,
              HasSubstr("stuck gears"));
  EXPECT_THAT(explain("[ERROR] stuck gears\n  what():  cannot go on\n").evidence,
              testing::Contains(HasSubstr("stuck gears")));
}

const std::string no_gpu_warning =
    "torch/cuda/__init__.py:180: UserWarning: CUDA initialization: Unexpected error from "
    "cudaGetDeviceCount(). Error 36: API call is not supported in the installed CUDA driver\n";

const std::string lost_peer =
    "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer";

TEST(WarningOfNoGpu, IsNotTheCauseOfAnErrorThatNeedsNone) {
  for (const auto& [error, blamed] : {std::pair<std::string, std::string>(
                                          "IndexError: Target 12 is out of bounds.", "bad-input 1"),
                                      {"KeyError: 'gears'", "program-error 1"},
                                      {lost_peer, "peer-lost 1"}})
    EXPECT_EQ(
        blame(explain("[rank1]: " + no_gpu_warning + traceback("[rank1]: ", error, "<module>"))),
        blamed);
  EXPECT_EQ(
      blame(explain(no_gpu_warning +
                    "Traceback (most recent call last):\n"
                    "  File \"/scratch/gpu/a.py\", line 3, in <module>\nKeyError: 'gears'\n")),
      "program-error");
}

TEST(WarningOfNoGpu, IsNotOutweighedByAnotherRanksLossOfItsPeer) {
  const std::string victim = traceback("[rank0]: ", lost_peer, "<module>");
  EXPECT_EQ(blame(explain("[rank1]: " + no_gpu_warning + victim)), "driver-too-old 1");
  EXPECT_EQ(blame(explain(no_gpu_warning + victim)), "driver-too-old");
}

TEST(WarningOfNoGpu, IsTheCauseOfAnErrorThatMayNeedOne) {
  const std::string unrelated = traceback("[rank0]: ", "KeyError: 'gears'", "<module>");
  for (const std::string& rest :
       {std::string(), launcher_verdict,
        traceback("", "ValueError: ProcessGroupNCCL is only supported with GPUs", "<module>"),
        traceback("", "RuntimeError: \"addmm_impl_cpu_\" not implemented for 'Half'", "<module>"),
        traceback("", "RuntimeError: \"LayerNormKernelImpl\" not implemented for 'Half'",
                  "<module>"),
        traceback("", "ZeroDivisionError: integer modulo by zero", "pick_device"),
        traceback("[rank1]: ", "AssertionError: needs CUDA", "<module>") + unrelated})
    EXPECT_EQ(explain(no_gpu_warning + rest).id.name(), "driver-too-old") << rest;
}

TEST(Chain, YieldsItsRootRatherThanAWrapperOrTheCleaningUp) {
  const std::string root = traceback("", "ValueError: root");
  const std::string during =
      "\nDuring handling of the above exception, another exception occurred:\n\n";
  for (const std::string& log :
       {root + during + traceback("", "OSError: later", "<module>"),
        traceback("", "KeyError: 1") + during + root,
        traceback("", "ValueError: Caught ValueError in DataLoader worker process 0.") +
            "Original " + root,
        traceback("", "ray.exceptions.RayTaskError(ValueError): ray::f()") +
            "  File \"b.py\", line 1, in f\nValueError: root\n",
        root + traceback("", "errors.ChildFailedError: ", "<module>")}) {
    EXPECT_THAT(explain(log).summary, HasSubstr("ValueError: root")) << log;
  }
  EXPECT_EQ(
      explain(traceback("", "RuntimeError: Connection reset by peer") + during + root).id.name(),
      "peer-lost");
  EXPECT_EQ(blame(explain(traceback("", "spawn.ProcessRaisedException: ", "<module>") +
                          "\n-- Process 5 terminated with the following error:\n" + root)),
            "program-error 5");
}

TEST(Chain, ShowsItsLastExceptionToo) {
  const std::string log =
      traceback("", "FileNotFoundError: cache.pkl") +
      "\nDuring handling of the above exception, another exception occurred:\n" +
      traceback("", "NameError: build_cahce", "<module>");
  EXPECT_THAT(explain(log).evidence, testing::Contains(HasSubstr("build_cahce")));
}

TEST(Chain, YieldsTheFirstMemberOfAGroup) {
  const Finding finding = explain("  + Exception Group Traceback (most recent call last):\n" +
                                  traceback("  | ", "ExceptionGroup: unhandled", "<module>") +
                                  traceback("    | ", "ValueError: root"));
  EXPECT_THAT(finding.summary, HasSubstr("ValueError: root"));
}

TEST(LoggedException, LosesToTheOneThatEndedTheJobAndIsNoFindingInAHealthyOne) {
  const std::string logged = "[0] ERROR:root:using the fallback\n" +
                             traceback("[0] ", "ImportError: No module named apex", "<module>");
  EXPECT_EQ(blame(explain(logged + traceback("[1] ", "KeyError: 'label'", "<module>"))),
            "program-error 1");
  EXPECT_EQ(explain(logged + "Test accuracy: 0.93\nDone.\n").id.name(), "nothing-recognised");
}

TEST(HealthyLog, MayNameAMetricOrEchoACommandThatLooksLikeAnError) {
  for (const char* log : {"RelativeError: 1e-7\n", "+ grep -q 'CUDA out of memory' train.log\n"})
    EXPECT_EQ(explain(log).id.name(), "nothing-recognised") << log;
}

TEST(TransportError, IsALostPeerOnlyIfItsTracebackShowsOne) {
  EXPECT_EQ(explain(traceback("", "BrokenPipeError: [Errno 32] Broken pipe")).id.name(),
            "program-error");
}

TEST(NativeError, HasItsPlaceInTheCodeInItsFix) {
  for (const auto& [log, place] : std::vector<std::pair<std::string, std::string>>{
           {"c: c.cpp:7: int main(): Assertion `n > 0' failed.\n", "c.cpp:7"},
           {"At line 12 of file a.f90\nFortran runtime error: Bad index\n", "a.f90:12"},
           {"thread 'main' panicked at src/main.rs:4:5:\nno value\n", "src/main.rs:4"},
           {"panic: no value\n\ngoroutine 1 [running]:\n\t/app/main.go:8 +0x1d\n", "main.go:8"},
           {"  File \"a.py\", line 3\n    x = (\nSyntaxError: never closed\n", "a.py:3"}})
    EXPECT_THAT(explain(log).fix.text(), HasSubstr(place));
}

TEST(Labels, AreFoundInDockersOwnFileAndInSageMakersOutput) {
  for (const std::string log : {R"({"log":"[rank1]: KeyError: 'a'\n","stream":"stderr"})",
                                "[1,mpirank:1,algo-1]<stderr>:KeyError: 'a'"})
    EXPECT_EQ(blame(explain(log)), "program-error 1") << log;
}

TEST(Attempts, AreExplainedByTheLastWithTheEarlierAsAWarning) {
  std::vector<ScannedLog> logs;
  for (const char* text : {"CUDA out of memory\n", "KeyError: 'a'\n"}) {
    LogScanner scanner;
    scanner.feed(text);
    logs.push_back(scanner.finish());
    logs.back().name = "logs/attempt" + std::to_string(logs.size() - 1) + ".rank0.log";
  }
  const Findings findings = explain_logs(logs);
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].id.name(), "program-error");
  EXPECT_EQ(findings[1].id.name(), "gpu-out-of-memory");
  EXPECT_EQ(findings[1].severity, Severity::warning);
}

TEST(EarliestCause, WinsThoughALaterOneIsBetterKnown) {
  EXPECT_EQ(blame(explain(traceback("[1] ", "ValueError: root", "<module>") +
                          traceback("[0] ", "RuntimeError: CUDA out of memory", "<module>"))),
            "program-error 1");
}

TEST(Survival, MakesNoFindingOfAnErrorAfterWhichTheJobWorked) {
  for (const std::string& error :
       {traceback("", "ValueError: odd"), std::string("CUDA out of memory\n")}) {
    EXPECT_EQ(explain(error + progress).id.name(), "nothing-recognised");
    EXPECT_EQ(explain(error + " 100  1.44 -6.7e-03\n 200  0.75 -5.7e-03\n").id.name(),
              "nothing-recognised");
    EXPECT_EQ(explain(error + "Training completed\n").id.name(), "nothing-recognised");
    EXPECT_EQ(explain(error + progress + "Killed\n").id.name(), "killed-from-outside");
  }
}

TEST(Survival, IsNotShownByBufferedOutputNorByAScriptsLastEcho) {
  EXPECT_EQ(explain(traceback("", "ValueError: odd", "<module>") + progress).id.name(),
            "program-error");
  const Finding finding =
      explain("CUDA out of memory\n" + launcher_verdict + "Training completed\n");
  EXPECT_EQ(blame(finding), "gpu-out-of-memory 1");
  EXPECT_EQ(explain(launcher_verdict).hosts, std::vector<std::string>{"node7"});
}

std::string timeout_of(int rank, int sequence, const std::string& operation, int elements) {
  return "[Rank " + std::to_string(rank) +
         "] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=" +
         std::to_string(sequence) + ", OpType=" + operation +
         ", NumelIn=" + std::to_string(elements) + ", NumelOut=1)\n";
}

TEST(Ranks, AreComparedByTheCollectiveThatEachWasIn) {
  const std::string usual = timeout_of(0, 9, "ALLREDUCE", 64) + timeout_of(1, 9, "ALLREDUCE", 64);
  EXPECT_EQ(blame(explain(usual + timeout_of(2, 9, "ALLREDUCE", 32))), "collective-mismatch 2");
  EXPECT_EQ(blame(explain(usual + timeout_of(2, 9, "BROADCAST", 64))), "collective-mismatch 2");
  EXPECT_EQ(blame(explain(usual + timeout_of(2, 8, "ALLREDUCE", 64))), "stuck-rank 2");
  EXPECT_EQ(blame(explain(timeout_of(0, 9, "SEND", 64) + timeout_of(1, 9, "RECV", 64))),
            "collective-timeout 0 1");
}

TEST(Fix, DependsOnTheToolAndOnTheNumbers) {
  const auto fix_for = [](const std::string& file, const std::string& held) {
    return explain("Traceback (most recent call last):\n  File \"" + file +
                   "\", line 1, in forward\n"
                   "RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 40.00 "
                   "GiB total capacity; " +
                   held + " already allocated; 2.00 MiB free)\n")
        .fix.text();
  };
  EXPECT_THAT(fix_for("a.py", "39.00 GiB"), HasSubstr("batch"));
  EXPECT_THAT(fix_for("/x/vllm/a.py", "39.00 GiB"), Not(HasSubstr("batch")));
  EXPECT_THAT(fix_for("a.py", "90.00 MiB"), Not(HasSubstr("batch")));
}

TEST(Fix, QuotesWhatItTakesFromTheLogIfAShellWouldActOnIt) {
  EXPECT_THAT(explain("ModuleNotFoundError: No module named 'a;b'\n").fix.text(),
              HasSubstr("'a;b'"));
}

TEST(LongLog, ForgetsWhatIsAboveTheSeparatorWhereverABlockEnds) {
  for (size_t lines = 32'600; lines < 32'800; lines += 13) {
    const std::string earlier = "CUDA out of memory" + std::string(lines, '\n');
    const Finding finding =
        explain(earlier + std::string(log_separator) + "OSError: No space left on device\n");
    EXPECT_EQ(finding.id.name(), "disk-full");
    EXPECT_THAT(finding.evidence.at(0), HasSubstr(std::to_string(lines + 2)));
  }
}

TEST(LongLog, KeepsAKnownCauseAmongThousandsOfDistinctErrors) {
  std::string others;
  for (int number = 0; number < 2000; ++number) {
    others += "ValueError: ";
    for (int rest = number; rest > 0; rest /= 26) others += static_cast<char>('a' + rest % 26);
    others += '\n';
  }
  EXPECT_EQ(explain(others + "OSError: No space left on device\n" + others).id.name(), "disk-full");
}

}  // namespace
}  // namespace gpulaunch
