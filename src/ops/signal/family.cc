#include "ops/signal/family.h"

#include "ops/families.h"

namespace plumb {

void add_signal_ops(OpList& list) {
  add_fourier_ops(list);
  add_window_ops(list);
  add_ngram_ops(list);
}

}  // namespace plumb
