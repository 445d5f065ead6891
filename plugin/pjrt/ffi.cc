#include "plugin/pjrt/ffi.h"

#include <algorithm>
#include <vector>

#include "base/status.h"
#include "driver/ffi/registry.h"
#include "plugin/pjrt/bind.h"
#include "xla/pjrt/c/pjrt_c_api_ffi_extension.h"

struct PJRT_ExecuteContext {
  std::vector<tilerun::UserData> user_data;
};

namespace tilerun::pjrt {
namespace {

absl::Status RegisterType(PJRT_FFI_Type_Register_Args& args) {
  const ffi::Deleter deleter = args.type_info != nullptr ? args.type_info->deleter : nullptr;
  TILERUN_ASSIGN_OR_RETURN(args.type_id, ffi::RegisterType({args.type_name, args.type_name_size},
                                                           args.type_id, deleter));
  return absl::OkStatus();
}

absl::Status RegisterHandler(PJRT_FFI_Register_Handler_Args& args) {
  return ffi::RegisterHandlers({args.platform_name, args.platform_name_size},
                               {args.target_name, args.target_name_size},
                               {.execute = reinterpret_cast<XLA_FFI_Handler*>(args.handler)});
}

absl::Status AddUserData(PJRT_FFI_UserData_Add_Args& args) {
  if (args.context == nullptr) return absl::InvalidArgumentError("user data needs a context");
  std::vector<UserData>& all = args.context->user_data;
  if (std::ranges::count(all, args.user_data.type_id, &UserData::type_id) > 0) {
    return absl::AlreadyExistsError("the context already has user data of that type");
  }
  all.push_back({args.user_data.type_id, args.user_data.data});
  return absl::OkStatus();
}

}  // namespace

PJRT_Extension_Base* FfiExtension(PJRT_Extension_Base* next) {
  static PJRT_FFI_Extension table = {
      .base = {PJRT_FFI_Extension_STRUCT_SIZE, PJRT_Extension_Type_FFI, next}};
  Bind<RegisterType>(table.type_register);
  Bind<RegisterHandler>(table.register_handler);
  Bind<AddUserData>(table.user_data_add);
  return &table.base;
}

void BindExecuteContexts(PJRT_Api& api) {
  Bind(api.PJRT_ExecuteContext_Create, [](auto& args) { args.context = new PJRT_ExecuteContext; });
  Bind(api.PJRT_ExecuteContext_Destroy, [](auto& args) { delete args.context; });
}

std::span<const UserData> UserDataOf(const PJRT_ExecuteContext* context) {
  if (context == nullptr) return {};
  return context->user_data;
}

}  // namespace tilerun::pjrt
