# Precompiled headers, which take over a third off a first build. Only other libraries' headers go
# in, so no edit here makes them stale. tools/lint works without them, and so finds a missing include.

set(tilerun_common_headers
  <algorithm> <array> <atomic> <chrono> <cmath> <complex> <condition_variable> <cstring> <deque>
  <functional> <limits> <map> <memory> <mutex> <numeric> <optional> <ranges> <set> <span> <string>
  <string_view> <thread> <utility> <variant> <vector>
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h> <absl/container/inlined_vector.h>
  <absl/functional/function_ref.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
  <absl/strings/str_format.h> <absl/strings/str_join.h>
  # What protoc's headers include.
  <google/protobuf/extension_set.h> <google/protobuf/generated_enum_reflection.h>
  <google/protobuf/generated_message_util.h> <google/protobuf/io/coded_stream.h>
  <google/protobuf/message.h> <google/protobuf/repeated_field.h>
  <google/protobuf/unknown_field_set.h>)

# tilerun_precompile(NAME HEADER...): the target NAME, whose header others take with REUSE_FROM.
function(tilerun_precompile name)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cc)
  target_link_libraries(${name} PRIVATE absl::base protobuf::libprotobuf)
  target_precompile_headers(${name} PRIVATE ${tilerun_common_headers} ${ARGN})
endfunction()

# With a time stamp in it, a header from ccache would not suit the next clone.
add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

tilerun_precompile(tilerun_headers)
