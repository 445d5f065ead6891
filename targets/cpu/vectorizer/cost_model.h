#pragma once

#include <optional>
#include <vector>

#include "compiler/loops/kernel.h"
#include "targets/cpu/vectorizer/vectorize.h"

namespace tilerun::vectorizer {

// Estimates what a kernel costs with the lane counts and order that it has at the moment. The order
// of its loops is read once, by the constructor.
class CostModel {
 public:
  struct Estimate {
    double cycles = 0;
    double instructions = 0;  // In the code, not in a run.
    double widest = 0;        // The most registers that one value takes.
  };

  CostModel(const Kernel& kernel, const CpuMachine& machine);

  Estimate Evaluate() const;

  // How far `index` moves for a step of `variable`, away from any clamp. Nothing if that varies.
  std::optional<int64_t> Stride(const Index& index, VariableId variable) const;

 private:
  // A node or a store, with what does not change from one choice to the next.
  struct Item {
    const Node* node = nullptr;  // Null for a store.
    VariableSet dependencies;
    VariableId loop = -1;  // The innermost around it.
    int element_bytes = 0;
    const Index* offset = nullptr;  // Of a load or a store.
    int64_t buffer_bytes = 0;
    int64_t part_count = 1;
  };

  void FindChains();
  VariableId InnermostOf(const VariableSet& variables) const;
  double Lanes(const VariableSet& variables) const;
  double Vectors(double lanes, int element_bytes) const;
  double Executions(VariableId loop) const;
  double Copies(VariableId loop) const;
  double AccessCost(const Item& item) const;
  double SpreadCost(const VariableSet& from, const Item& to) const;
  double ScatterWait() const;
  void AddFold(const Item& item, Estimate& estimate) const;

  const Kernel& kernel_;
  const CpuMachine& machine_;
  std::vector<VariableId> depth_order_;  // Every loop after those around it.
  std::vector<VariableId> parents_;      // By variable; -1 for the outermost.
  std::vector<Item> items_;
  std::vector<double> chains_;  // By loop, the longest wait of its own ops for each other.
};

}  // namespace tilerun::vectorizer
