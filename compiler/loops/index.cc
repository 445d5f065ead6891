#include "compiler/loops/index.h"

#include <algorithm>

namespace tilerun::loops {

int64_t Index::ScaleOf(NodeId atom) const {
  const auto found = std::ranges::find(terms, atom, &Term::atom);
  return found == terms.end() ? 0 : found->scale;
}

void Index::Add(NodeId atom, int64_t scale) {
  auto place = std::ranges::lower_bound(terms, atom, {}, &Term::atom);
  if (place == terms.end() || place->atom != atom) place = terms.insert(place, {atom, 0});
  place->scale += scale;
  if (place->scale == 0) terms.erase(place);
}

Index& Index::operator+=(const Index& other) {
  for (const auto [atom, scale] : other.terms) Add(atom, scale);
  constant += other.constant;
  return *this;
}

Index Index::operator*(int64_t factor) const {
  if (factor == 0) return {};
  Index product = *this;
  for (Term& term : product.terms) term.scale *= factor;
  product.constant *= factor;
  return product;
}

}  // namespace tilerun::loops
