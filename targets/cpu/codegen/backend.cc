#include "targets/cpu/codegen/backend.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>

#include <memory>
#include <mutex>
#include <vector>

#include "base/status.h"
#include "targets/cpu/codegen/widen_vectors.h"

namespace tilerun::codegen {
namespace {

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> NewMachine() {
  InitializeLlvm();
  auto host = llvm::orc::JITTargetMachineBuilder::detectHost();
  if (!host) return absl::InternalError(llvm::toString(host.takeError()));
  // Its two instructions exist only in the old encoding, which stalls among those of AVX.
  if (host->getTargetTriple().isX86()) host->getFeatures().AddFeature("sse4a", false);
  host->setCodeGenOptLevel(llvm::CodeGenOptLevel::Less);
  host->setRelocationModel(llvm::Reloc::PIC_);
  host->setCodeModel(llvm::CodeModel::Small);
  auto machine = host->createTargetMachine();
  if (!machine) return absl::InternalError(llvm::toString(machine.takeError()));
  return std::move(*machine);
}

// A target machine serves one thread at a time, and is too dear to make for every module.
class MachinePool {
 public:
  absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> Take() {
    std::unique_lock lock(mu_);
    if (idle_.empty()) {
      lock.unlock();
      return NewMachine();
    }
    std::unique_ptr<llvm::TargetMachine> machine = std::move(idle_.back());
    idle_.pop_back();
    return machine;
  }

  void Return(std::unique_ptr<llvm::TargetMachine> machine) {
    const std::scoped_lock lock(mu_);
    idle_.push_back(std::move(machine));
  }

 private:
  std::mutex mu_;  // Guards idle_.
  std::vector<std::unique_ptr<llvm::TargetMachine>> idle_;
};

}  // namespace

void InitializeLlvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    // Our copy of LLVM is private, and so are its options. Loop strength reduction takes a third of
    // the compile time, and gains nothing on addresses that are a base plus a scaled counter.
    const char* const flags[] = {"tilerun", "-disable-lsr"};
    llvm::cl::ParseCommandLineOptions(std::size(flags), flags, "", &llvm::errs());
  });
}

absl::StatusOr<std::string> CompileModule(llvm::Module& module, Output output) {
  static auto* const machines = new MachinePool;
  TILERUN_ASSIGN_OR_RETURN(std::unique_ptr<llvm::TargetMachine> machine, machines->Take());
#if LLVM_VERSION_MAJOR >= 21
  module.setTargetTriple(machine->getTargetTriple());
#else
  module.setTargetTriple(machine->getTargetTriple().str());
#endif
  module.setDataLayout(machine->createDataLayout());

  // The emitters have vectorised, unrolled and hoisted, so LLVM's optimiser has little to add.
  llvm::SmallVector<char, 0> object;
  {
    llvm::raw_svector_ostream stream(object);
    llvm::legacy::PassManager passes;
    passes.add(llvm::createSROAPass(/*PreserveCFG=*/true));
    passes.add(llvm::createEarlyCSEPass());
    passes.add(NewWidenVectorsPass());
    const auto type = output == Output::kAssembly ? llvm::CodeGenFileType::AssemblyFile
                                                  : llvm::CodeGenFileType::ObjectFile;
    if (machine->addPassesToEmitFile(passes, stream, nullptr, type)) {
      return absl::InternalError("LLVM cannot write object code for this host");
    }
    passes.run(module);
  }
  machines->Return(std::move(machine));
  return std::string(object.begin(), object.end());
}

}  // namespace tilerun::codegen
