#include "runtime/driver/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>

namespace gpulaunch {

std::string driver_library_path(std::string_view soname) {
  const char* folder = std::getenv("GPULAUNCH_DRIVER_DIR");
  if (folder == nullptr || *folder == '\0') return std::string(soname);
  return std::string(folder).append("/").append(soname);
}

SharedLibrary::SharedLibrary(const std::string& name_or_path)
    : handle_(::dlopen(name_or_path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ == nullptr) throw LoadFailure(::dlerror());
  // One stand-in plays every driver, and can remove neither itself nor its symbols from the
  // loader's sight. So it says what the described machine lacks.
  absence_ = reinterpret_cast<decltype(absence_)>(::dlsym(handle_, "gpulaunch_absence"));
  if (const char* reason = absence_ != nullptr ? absence_(nullptr) : nullptr) {
    throw LoadFailure(reason);
  }
}

void* SharedLibrary::find(const char* symbol) const {
  if (absence_ != nullptr && absence_(symbol) != nullptr) return nullptr;
  return ::dlsym(handle_, symbol);
}

std::string SharedLibrary::path() const {
  const link_map* map = nullptr;
  return ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

}  // namespace gpulaunch
