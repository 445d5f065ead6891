// The C functions of tilerun/_cli/cache.py and tilerun/_export.py.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/export.h"
#include "base/status.h"
#include "config/options.h"
#include "driver/cache/disk_cache.h"
#include "driver/cache/envelope.h"
#include "driver/cache/export.h"
#include "plugin/cpp/exported_executable.h"
#include "plugin/python/report.h"

namespace tilerun::plugin {
namespace {

// What these are lent lasts until they return.
using TakeBytes = void (*)(const char* data, size_t size);
using TakeCache = void (*)(const char* directory, bool disabled, int64_t max_bytes, int64_t entries,
                           int64_t bytes);
// `type` is null for an unused argument.
using TakeArray = void (*)(bool is_result, const char* name, const char* type, const int64_t* dims,
                           size_t rank);

absl::StatusOr<cache::DiskCache::Usage> Survey(const std::filesystem::path& directory,
                                               int64_t max_bytes, bool clear) {
  absl::StatusOr<cache::CacheDirectory> folder =
      cache::CacheDirectory::Open(directory, cache::CacheDirectory::IfMissing::kFail, {});
  if (absl::IsNotFound(folder.status())) return cache::DiskCache::Usage();
  if (!folder.ok()) return folder.status();
  const cache::DiskCache disk(*std::move(folder), max_bytes);
  TILERUN_ASSIGN_OR_RETURN(const cache::DiskCache::Usage usage, disk.Measure());
  if (clear) TILERUN_RETURN_IF_ERROR(disk.Clear());
  return usage;
}

template <typename Byte>
std::vector<std::span<Byte>> Spans(Byte* const* data, const size_t* sizes, size_t count) {
  std::vector<std::span<Byte>> spans;
  for (size_t i = 0; i < count; ++i) spans.emplace_back(data[i], sizes[i]);
  return spans;
}

}  // namespace

extern "C" {

// For the cache that TILERUN_OPTIONS names. The figures are from before the clearing.
TILERUN_API int tilerun_cache_survey(bool clear, TakeCache take) {
  return Report([&]() -> absl::Status {
    const char* text = std::getenv("TILERUN_OPTIONS");
    TILERUN_ASSIGN_OR_RETURN(const config::Options options,
                             config::LoadOptions(text == nullptr ? "" : text));
    const config::Cache& settings = options.cache();
    const std::filesystem::path directory = cache::DirectoryFor(settings);
    const auto usage = Survey(directory, settings.max_bytes(), clear);
    if (!usage.ok()) return WithContext(usage.status(), "the cache folder " + directory.string());
    take(directory.c_str(), settings.disabled(), settings.max_bytes(), usage->entries,
         usage->bytes);
    return absl::OkStatus();
  });
}

// Completes what JAX's `serialize` gave. `names` has the arguments' and then the results'.
TILERUN_API int tilerun_export(const char* serialized, size_t size, const char* const* names,
                               const bool* unused, size_t argument_count, size_t result_count,
                               const char* const* constants, const size_t* constant_sizes,
                               size_t constant_count, TakeBytes take) {
  return Report([&]() -> absl::Status {
    // jaxlib puts a header of its own first. That is text and small numbers, unlike our magic.
    const std::string_view bytes(serialized, size);
    const size_t start = bytes.find(cache::kExportedExecutable.magic);
    TILERUN_CHECK(start != std::string_view::npos);
    TILERUN_ASSIGN_OR_RETURN(proto::ExportedExecutable exported, cache::Parse(bytes.substr(start)));
    TILERUN_RETURN_IF_ERROR(cache::CheckRunsAlone(exported));
    exported.clear_pjrt_compile_options();
    for (size_t i = 0; i < argument_count; ++i) {
      proto::ExportedExecutable::Argument& argument = *exported.add_arguments();
      argument.set_name(names[i]);
      argument.set_unused(unused[i]);
    }
    for (size_t i = 0; i < result_count; ++i) exported.add_result_names(names[argument_count + i]);
    for (size_t i = 0; i < constant_count; ++i)
      exported.add_constants(constants[i], constant_sizes[i]);
    TILERUN_ASSIGN_OR_RETURN(const std::string file, cache::Serialize(exported));
    take(file.data(), file.size());
    return absl::OkStatus();
  });
}

// The texts last until tilerun_exported_destroy.
TILERUN_API int tilerun_exported_load(const char* path, const char* platform, TakeArray take,
                                      const char** name, const char** release,
                                      const char** own_platform, ExportedExecutable** executable) {
  return Report([&]() -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(auto loaded, ExportedExecutable::Load(path, platform));
    const ExportedExecutable::Metadata& metadata = loaded->metadata();
    for (const auto* arrays : {&metadata.arguments, &metadata.results}) {
      for (const ExportedExecutable::Array& array : *arrays) {
        const std::string type(Name(array.shape.type));
        take(arrays == &metadata.results, array.name.c_str(), array.unused ? nullptr : type.c_str(),
             array.shape.dims.data(), array.shape.dims.size());
      }
    }
    *name = metadata.name.c_str();
    *release = metadata.release.c_str();
    *own_platform = metadata.platform.c_str();
    *executable = loaded.release();
    return absl::OkStatus();
  });
}

// `data` and `sizes` have all the arguments and then all the results.
TILERUN_API int tilerun_exported_run(const ExportedExecutable* executable, std::byte* const* data,
                                     const size_t* sizes) {
  return Report([&] {
    const size_t count = executable->metadata().arguments.size();
    return executable->Run(
        Spans<const std::byte>(data, sizes, count),
        Spans(data + count, sizes + count, executable->metadata().results.size()));
  });
}

TILERUN_API int tilerun_exported_destroy(ExportedExecutable* executable) {
  return ReportUnlessForked([&] { delete executable; });
}

}  // extern "C"
}  // namespace tilerun::plugin
