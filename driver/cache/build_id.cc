#include "driver/cache/build_id.h"

#include <elf.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <random>
#include <span>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/arithmetic.h"

namespace tilerun::cache {
namespace {

// Empty if `notes` has none.
std::string_view FindBuildId(std::string_view notes, int64_t alignment) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes.data(), sizeof(note));
    const int64_t start = RoundUp(int64_t{sizeof(note)} + note.n_namesz, alignment);
    const int64_t end = start + note.n_descsz;
    if (end > std::ssize(notes)) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof(note)).starts_with(ELF_NOTE_GNU)) {
      return notes.substr(start, note.n_descsz);
    }
    notes.remove_prefix(std::min(RoundUp(end, alignment), std::ssize(notes)));
  }
  return {};
}

struct Search {
  uintptr_t address;
  std::string build_id;
};

// Stops the iteration at the object that holds the address.
int ReadBuildId(dl_phdr_info* object, size_t /*size*/, void* data) {
  Search& search = *static_cast<Search*>(data);
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t here = search.address - object->dlpi_addr;
  const auto holds_this = [here](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this)) return 0;
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const auto* notes = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    search.build_id += FindBuildId({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
  }
  return 1;
}

}  // namespace

std::string BuildIdAt(const void* address) {
  Search search = {reinterpret_cast<uintptr_t>(address)};
  dl_iterate_phdr(ReadBuildId, &search);
  if (!search.build_id.empty()) return search.build_id;
  std::random_device random;
  return absl::StrCat(random(), ".", random(), ".", random(), ".", random());
}

}  // namespace tilerun::cache
