#pragma once

#include <string>
#include <string_view>

#include "runtime/base/error.hpp"

namespace gpulaunch {

/// The message is the dynamic loader's own.
class LoadFailure : public Failure {
 public:
  using Failure::Failure;
};

/// What to load for `soname`: the file in GPULAUNCH_DRIVER_DIR if that is set, else the bare name.
/// A full path is the only thing that wins over a program's DT_RPATH.
std::string driver_library_path(std::string_view soname);

/// A library opened with dlopen. It is never closed: drivers leave threads and exit handlers.
class SharedLibrary {
 public:
  /// Throws LoadFailure.
  explicit SharedLibrary(const std::string& name_or_path);

  /// Null if this version of the library lacks it.
  [[nodiscard]] void* find(const char* symbol) const;
  /// The file that the loader chose, with links unresolved.
  [[nodiscard]] std::string path() const;

 private:
  void* handle_;
  const char* (*absence_)(const char* symbol) = nullptr;
};

/// An entry point that an old library may lack. Calling it then gives `if_missing`.
template <class Signature, auto if_missing>
class Symbol;

template <class Result, class... Arguments, auto if_missing>
class Symbol<Result(Arguments...), if_missing> {
 public:
  using Signature = Result(Arguments...);

  Symbol(const SharedLibrary& library, const char* name)
      : name_(name), function_(reinterpret_cast<Signature*>(library.find(name))) {}

  Result operator()(Arguments... arguments) const {
    return function_ != nullptr ? function_(arguments...) : if_missing;
  }
  explicit operator bool() const { return function_ != nullptr; }
  [[nodiscard]] const char* name() const { return name_; }

 private:
  const char* name_;
  Signature* function_;
};

}  // namespace gpulaunch
