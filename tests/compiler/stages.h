// Runs the compiler's passes on text, and shows what one of them did in its place among the others.
#pragma once

#include <string>
#include <string_view>

#include "compiler/ir/ir.h"
#include "compiler/memory/plan.h"
#include "config/options.pb.h"
#include "targets/cpu/machine.h"

namespace tilerun::test {

// The functions here throw if the text is wrong, or if what they look for is missing.
ir::Block Parsed(std::string_view text);

// Tests plan for this, whatever they run on.
inline constexpr CpuMachine kMachine = {.vectors = {.bytes = 32}, .has_fma = true};

config::Options Jit();

// The steps of optimised IR.
memory::Plan PlanOf(const ir::Block& main, const CpuMachine& machine = kMachine);

struct Change {
  ir::Block before;
  ir::Block after;
};

// Around the first run of `pass`.
Change ChangeBy(std::string_view pass, std::string_view text,
                const config::Options& options = Jit(), const CpuMachine& machine = kMachine);

// These two look into regions too.
int Count(const ir::Block& block, ir::Opcode opcode);
const ir::Op& First(const ir::Block& block, ir::Opcode opcode);

// A program that takes %x and %w, and has `body` make the %next value of %x that many times.
std::string Loop(int trips, std::string_view x_type, std::string_view w_type,
                 std::string_view body);

// The region that applies an op to two scalars.
std::string Combiner(std::string_view op, std::string_view type = "f32");

}  // namespace tilerun::test
