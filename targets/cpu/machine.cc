#include "targets/cpu/machine.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/usable_cpus.h"

namespace tilerun {
namespace {

// Where a cluster of cores shares a cache, it is reported whole. Some systems report none.
int64_t CacheBytes(int name, int64_t usual) {
  const int64_t reported = sysconf(name);
  return reported > 0 ? std::clamp(reported, usual / 2, 4 * usual) : usual;
}

CpuMachine DescribeHost() {
  CpuMachine host = {.cores = UsableCpuCount()};
  host.l1_bytes = CacheBytes(_SC_LEVEL1_DCACHE_SIZE, host.l1_bytes);
  host.l2_bytes = CacheBytes(_SC_LEVEL2_CACHE_SIZE, host.l2_bytes);
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx")) host.vectors.bytes = 32;
  if (__builtin_cpu_supports("avx512bw")) host.vectors = {.bytes = 64, .registers = 32};
  host.has_fma = __builtin_cpu_supports("fma");
#else
  host.vectors.registers = 32;
  host.has_fma = true;
#endif
  return host;
}

// As LLVM's back end sees them.
const std::set<std::string, std::less<>>& HostFeatures() {
  static const auto* const features = [] {
    auto* present = new std::set<std::string, std::less<>>;
    for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
      if (feature.getValue()) present->insert(feature.getKey().str());
    }
#if defined(__aarch64__)
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) present->insert("dotprod");
#endif
    return present;
  }();
  return *features;
}

}  // namespace

std::string CpuMachine::Identity() const {
  static const auto* const host = new std::string(
      absl::StrCat(llvm::sys::getHostCPUName().str(), " ", absl::StrJoin(HostFeatures(), ",")));
  return absl::StrCat(vectors.registers, "x", vectors.bytes, has_fma ? " fma " : " ", l1_bytes, " ",
                      l2_bytes, " ", *host);
}

const CpuMachine& HostMachine() {
  static const CpuMachine host = DescribeHost();
  return host;
}

bool HostHasFeature(std::string_view name) { return HostFeatures().contains(name); }

}  // namespace tilerun
