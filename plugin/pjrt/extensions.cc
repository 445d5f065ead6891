#include "plugin/pjrt/extensions.h"

#include "plugin/pjrt/bind.h"
#include "plugin/pjrt/buffer.h"
#include "plugin/pjrt/executable.h"
#include "plugin/pjrt/layouts.h"
#include "plugin/pjrt/shapes.h"
#include "xla/pjrt/c/pjrt_c_api_shardings_extension.h"

namespace tilerun::pjrt {

PJRT_Extension_Base* LayoutsExtension(PJRT_Extension_Base* next) {
  static PJRT_Layouts_Extension table = {
      .base = {PJRT_Layouts_Extension_STRUCT_SIZE, PJRT_Extension_Type_Layouts, next}};
  constexpr auto kDefaultLayout = [](auto& args) {
    const absl::StatusOr<Shape> scalar = ToShape(args.type, {});
    args.layout = RowMajorLayout(scalar.ok() ? scalar->type : ElementType::kPred, args.num_dims);
  };
  Bind(table.PJRT_Layouts_PJRT_Client_GetDefaultLayout, kDefaultLayout);
  Bind(table.PJRT_Layouts_PJRT_Topology_GetDefaultLayout, kDefaultLayout);
  Bind(table.PJRT_Layouts_PJRT_Buffer_MemoryLayout,
       [](auto& args) { args.layout = args.buffer->layout; });
  Bind(table.PJRT_Layouts_PJRT_Executable_GetParameterLayouts, [](auto& args) {
    LendAll(args.executable->program->parameters.layouts, args.layouts, args.num_parameters);
  });
  Bind(table.PJRT_Layouts_PJRT_Executable_GetOutputLayouts, [](auto& args) {
    LendAll(args.executable->program->results.layouts, args.layouts, args.num_outputs);
  });
  Bind(table.PJRT_Layouts_MemoryLayout_Serialize, [](auto& args) {
    Lend(args.layout->text, args.serialized_bytes, args.serialized_bytes_size);
    args.serialized_layout = nullptr;
    args.serialized_layout_deleter = [](PJRT_Layouts_SerializedLayout*) {};
  });
  Bind(table.PJRT_Layouts_MemoryLayout_Destroy, [](auto&) {});
  return &table.base;
}

PJRT_Extension_Base* ShardingsExtension(PJRT_Extension_Base* next) {
  static PJRT_Shardings_Extension table = {
      .base = {PJRT_Shardings_Extension_STRUCT_SIZE, PJRT_Extension_Type_Shardings, next}};
  // With one partition the lists are null, which says that there are no shardings.
  Bind(table.PJRT_Shardings_PJRT_Executable_ParameterShardings, [](auto& args) {
    const Signature& parameters = args.executable->program->parameters;
    LendAll(parameters.sharding_bytes, args.shardings, args.num_parameters);
    args.sharding_sizes = parameters.sharding_sizes.data();
  });
  Bind(table.PJRT_Shardings_PJRT_Executable_OutputShardings, [](auto& args) {
    const Signature& results = args.executable->program->results;
    LendAll(results.sharding_bytes, args.shardings, args.num_outputs);
    args.sharding_sizes = results.sharding_sizes.data();
  });
  return &table.base;
}

}  // namespace tilerun::pjrt
