#include "targets/cpu/codegen/loaded_code.h"

#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Object/SymbolSize.h>

#if __has_include(<llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>)
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#endif

#include <atomic>
#include <map>

#include "base/log.h"
#include "base/perf_map.h"
#include "base/status.h"
#include "compiler/eval/gamma.h"
#include "targets/cpu/codegen/backend.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen {
namespace {

namespace orc = llvm::orc;

absl::Status ToStatus(llvm::Error error) {
  if (!error) return absl::OkStatus();
  return absl::InternalError("linking generated code: " + llvm::toString(std::move(error)));
}

absl::StatusOr<orc::LLJIT*> NewLinker() {
  InitializeLlvm();
  auto jit = orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create();
  if (!jit) return ToStatus(jit.takeError());
  // Generated code calls into these, and the host program may not have made them global.
  for (const char* library : {"libm.so.6", "libgcc_s.so.1"}) {
    auto symbols = orc::DynamicLibrarySearchGenerator::Load(library, /*GlobalPrefix=*/'\0');
    if (!symbols) return ToStatus(symbols.takeError());
    (*jit)->getProcessSymbolsJITDylib()->addGenerator(std::move(*symbols));
  }
  orc::SymbolMap ours;
  for (const auto& [name, function] : {std::pair(math::kLgammaSymbol, &eval::Lgamma),
                                       std::pair(math::kDigammaSymbol, &eval::Digamma)}) {
    ours[(*jit)->mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(function),
                                           llvm::JITSymbolFlags::Exported};
  }
  TILERUN_RETURN_IF_ERROR(
      ToStatus((*jit)->getProcessSymbolsJITDylib()->define(orc::absoluteSymbols(std::move(ours)))));
  return jit->release();
}

absl::Status ReadSizes(std::string_view object, std::map<std::string, uint64_t>& sizes) {
  auto file = llvm::object::ObjectFile::createObjectFile(llvm::MemoryBufferRef(object, ""));
  if (!file) return ToStatus(file.takeError());
  for (const auto& [symbol, size] : llvm::object::computeSymbolSizes(**file)) {
    auto name = symbol.getName();
    if (!name) return ToStatus(name.takeError());
    sizes[name->str()] = size;
  }
  return absl::OkStatus();
}

// Never destroyed: generated code may still be running when the process exits.
const absl::StatusOr<orc::LLJIT*>& Linker() {
  static const auto* const linker = new absl::StatusOr<orc::LLJIT*>(NewLinker());
  return *linker;
}

}  // namespace

struct LoadedCode::Library {
  orc::LLJIT& linker;
  orc::JITDylib& symbols;
  std::map<std::string, uint64_t> sizes;  // By symbol. Only for perf.
};

LoadedCode::LoadedCode() = default;

LoadedCode::~LoadedCode() {
  if (library_ == nullptr) return;
  const absl::Status status =
      ToStatus(library_->linker.getExecutionSession().removeJITDylib(library_->symbols));
  if (!status.ok()) WriteLog(LogLevel::kWarning, status.ToString());
}

absl::StatusOr<std::unique_ptr<LoadedCode>> LoadedCode::Load(
    std::span<const std::string_view> objects) {
  std::unique_ptr<LoadedCode> code(new LoadedCode);
  if (objects.empty()) return code;
  TILERUN_ASSIGN_OR_RETURN(orc::LLJIT * linker, Linker());
  static std::atomic<int64_t> next_name = 0;
  auto symbols = linker->createJITDylib(std::to_string(next_name++));
  if (!symbols) return ToStatus(symbols.takeError());
  code->library_ = std::make_unique<Library>(Library{*linker, *symbols});
  for (const std::string_view object : objects) {
    if (HasPerfMap()) TILERUN_RETURN_IF_ERROR(ReadSizes(object, code->library_->sizes));
    TILERUN_RETURN_IF_ERROR(
        ToStatus(linker->addObjectFile(*symbols, llvm::MemoryBuffer::getMemBufferCopy(object))));
  }
  return code;
}

absl::StatusOr<void*> LoadedCode::Lookup(const std::string& symbol,
                                         absl::FunctionRef<std::string()> describe) const {
  if (library_ == nullptr) return absl::NotFoundError("no generated code defines " + symbol);
  auto address = library_->linker.lookup(library_->symbols, symbol);
  if (!address) return ToStatus(address.takeError());
  if (const auto size = library_->sizes.find(symbol); size != library_->sizes.end()) {
    AddToPerfMap(address->toPtr<void*>(), size->second, describe());
  }
  return address->toPtr<void*>();
}

}  // namespace tilerun::codegen
