#pragma once

#include <string>
#include <string_view>

#include "runtime/base/error.hpp"
#include "runtime/driver/cuda.hpp"
#include "runtime/driver/nccl.hpp"
#include "runtime/verifier/report.hpp"

namespace gpulaunch::verifier {

/// A call into CUDA or NCCL that failed.
class CallFailure : public Failure {
 public:
  explicit CallFailure(Fault what) : Failure(what.message), fault(std::move(what)) {}
  Fault fault;
};

/// Makes a call through a symbol of `api`, and throws CallFailure unless it succeeds.
template <class Api, class Symbol, class... Arguments>
void call(const Api& api, const Symbol& symbol, Arguments... arguments) {
  const auto result = symbol(arguments...);
  if (result == decltype(result)::success) return;
  throw CallFailure({symbol.name(), static_cast<int>(result),
                     symbol ? error_text(api, result) : "the library has no such function"});
}

}  // namespace gpulaunch::verifier
